"""Where calls can't be seen, sonde says so and names the setting."""

import re
import shlex
import shutil

import pytest
from support.harness import SONDE, Process, run, sonde, tracing
from support.php import DEBIAN, OPCACHE, SCRIPTS, php

ENTRIES = "php$target::*t_fib:entry { @ = count(); }"


def command(version, *settings, code=None):
    return shlex.join(
        [*php(version, *settings), *(["-r", code] if code else [str(SCRIPTS / "calls.php")])]
    )


@pytest.mark.parametrize(
    ("version", "settings", "advice"),
    [
        (DEBIAN, ("opcache.protect_memory=1",), "opcache.protect_memory=0"),
        (DEBIAN, ("opcache.file_cache={folder}",), "opcache.file_cache"),
    ],
)
def test_a_setting_that_hides_calls_is_refused(version, settings, advice, tmp_path):
    settings = (*OPCACHE, *(setting.format(folder=tmp_path) for setting in settings))
    assert advice in sonde("-qn", ENTRIES, "-c", command(version, *settings), status=1).stderr
    with Process(*php(version, *settings), SCRIPTS / "calls.php", "wait") as target:
        untraced = target.read_line()
        assert advice in sonde("-qn", ENTRIES, "-p", target.pid, status=1).stderr
        with tracing("php$target:::exception-thrown { @ = count(); }", "-p", target.pid) as tracer:
            target.send()
            assert target.read_line() == untraced
            assert tracer.interrupt().stdout.split() == ["300"]


def test_huge_code_pages_hide_nothing():
    settings = (*OPCACHE, "opcache.huge_code_pages=1")
    with Process(*php(DEBIAN, *settings), SCRIPTS / "calls.php", "wait") as target:
        target.wait_for("sum")
        with tracing(ENTRIES, "-p", target.pid) as tracer:
            target.send()
            target.read_line()
            assert tracer.interrupt().stdout.split() == ["177"]


@pytest.mark.parametrize(("version", "function"), [(DEBIAN, "strlen"), ("8.5", "trim")])
def test_a_call_that_is_compiled_away_is_named(version, function):
    code = f"{function}($argv[0]);"
    result = sonde("-qn", f"php$target::{function}:entry {{}}", "-c", command(version, code=code))
    assert f"compiles direct calls of {function} into opcodes" in result.stderr


def test_a_call_that_opcache_inlines_is_named(tmp_path):
    script = tmp_path / "constant.php"
    script.write_text("<?php function answer() { return 42; } echo answer();")
    target = shlex.join([*php(DEBIAN, *OPCACHE), str(script)])
    result = sonde("-qn", "php$target::answer:entry {}", "-c", target)
    assert "calls of answer" in result.stderr and "opcache.optimization_level" in result.stderr


def test_a_name_that_never_loads_gets_the_nearest():
    result = sonde("-qn", "php$target:Repo:t_find:entry {}", "-c", command(DEBIAN), status=1)
    assert "no PHP function that matches Repo::t_find" in result.stderr
    assert "nearest: App\\Repo::t_find" in result.stderr


def test_what_is_not_php_is_refused():
    assert "is not PHP" in sonde("-qn", ENTRIES, "-c", "true", status=1).stderr
    alone = ("unshare", "--pid", "--fork", "--mount-proc", SONDE)
    assert "-c 'php SCRIPT'" in run(*alone, "-qn", "php*:::function-entry {}", status=1).stderr


@pytest.mark.parametrize(
    ("build_id", "complaint"),
    [
        (b"API20220829,TS,", "debug build"),
        (b"API20180731,NTS", "older than 7.4"),
        (b"API20250925,NTS", "unknown layout"),
    ],
)
def test_a_build_that_could_be_misread_is_refused(build_id, complaint, tmp_path):
    copy = tmp_path / "php"
    shutil.copy(php()[0], copy)
    copy.write_bytes(re.sub(rb"API2\d{7},NTS", build_id, copy.read_bytes()))
    assert complaint in sonde("-qn", ENTRIES, "-c", f"{copy} -n -v", status=1).stderr
