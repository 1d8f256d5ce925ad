"""Every entry has its return, in its own fiber, however the call ends."""

import json
import re
import shlex

import pytest
from support.harness import Process, sonde
from support.php import DEBIAN, OPCACHE, SCRIPTS, php

PAIR = r"""
self string name[int]; self int depth; self string cause;
php$target::t_*:entry { self->name[++self->depth] = copyinstr(arg0); self->cause = "-"; }
php$target::t_*:unwind { self->cause = copyinstr(arg0); }
php$target::t_*:return { printf("> %s:%s\n", self->name[self->depth], self->cause); self->depth--; self->cause = "-"; }
"""


def both(name, cause="-"):
    return [f"{name}.inner:{cause}", f"{name}:{cause}"]


LAST = ["last:-"]
ENDINGS = {
    "user error": both("main", "") + LAST,
    "handled error": both("main") + LAST,
    "declined error": both("main", "") + LAST,
    "memory": both("main", "") + LAST,
    "exit": both("main", "exit") + LAST,
    "hang-up": LAST + both("main", ""),
    "generator destroyed": ["finally:-"] + both("main") + LAST,
    "overlap": both("a") + both("b") + both("main") + LAST,
    "fiber destroyed": both("a", "GracefulExit") + both("main") + LAST,
    "error in fiber": both("b", "") + both("a", "") + both("main", "") + LAST,
    "exit in fiber": both("a", "exit") + both("main", "exit") + LAST,
    "fiber left": both("main", "LogicException") + LAST + both("a", "GracefulExit"),
}


def command(version, script, *words, settings=()):
    return shlex.join([*php(version, "display_errors=0", *settings), str(SCRIPTS / script), *words])


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("version", [DEBIAN, pytest.param("8.5", marks=pytest.mark.long)])
def test_calls_end_in_turn(version, ending):
    output = sonde("-qn", PAIR, "-c", command(version, "endings.php", ending)).stdout
    assert re.findall("> (.*)", output) == ENDINGS[ending]


def test_a_fatal_error_that_soap_takes_back_ends_no_call():
    output = sonde("-qn", PAIR, "-c", command("8.5", "endings.php", "soap")).stdout
    assert re.findall("> (.*)", output) == both("main") + LAST


def test_calls_that_overlap_have_their_own_times():
    result = sonde("latency", "--events", "-c", command(DEBIAN, "overlap.php"), "job")
    measured = [int(line.split()[2]) for line in result.stdout.splitlines()]
    own = [int(ns) for ns in re.findall(r"took (\d+)", result.stderr)]
    assert len(own) == 2 and all(0 <= ours - theirs < 100e6 for ours, theirs in zip(measured, own, strict=True))


def test_a_suspended_fiber_is_not_on_a_cpu():
    result = sonde("latency", "--breakdown", "--json", "-c", command(DEBIAN, "overlap.php"), "job")
    (row,) = json.loads(result.stdout.splitlines()[-1])["functions"]
    assert row["breakdown"]["blocked_ns"]["suspend"] >= 450e6


@pytest.mark.parametrize("settings", [(), OPCACHE], ids=["plain", "opcache"])
def test_closures_in_constant_expressions(settings):
    script = 'php$target::closure-*:return { printf("%d\\n", arg0); }'
    output = sonde("-qn", script, "-c", command("8.5", "constant_closures.php", settings=settings)).stdout
    lines = enumerate((SCRIPTS / "constant_closures.php").read_text().splitlines(), 1)
    assert sorted(map(int, output.split())) == [number for number, line in lines if "static function" in line]


def test_a_php_without_fibers_is_not_asked_for_them():
    result = sonde("latency", "--breakdown", "-c", shlex.join([*php("8.0"), "-r", "function job() {} job();"]), "job")
    assert "on CPU" in result.stdout and result.stderr == ""


@pytest.mark.parametrize("option", [["--uri", "/*"], ["--by-uri"]])
def test_only_php_has_uris(option):
    result = sonde("latency", *option, "-c", "sleep 0", "libc:malloc", status=1)
    assert f"{option[0]} means nothing for process" in result.stderr
    with Process("sleep", "60") as sleeper:
        assert "means nothing for process" in sonde("profile", "--by", "uri", "-p", sleeper.pid, status=1).stderr
