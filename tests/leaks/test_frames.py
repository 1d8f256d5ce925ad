"""Whose frames a block's stack has: each language's, and those of the build that was loaded."""

import os
import re
import shutil

import pytest
from support.harness import PROGRAMS, SONDE, Process, run
from support.jvm import DEBIAN_RELEASE, MODEST, compile_java, jdk
from support.leak_reports import TRACKERS, attached, built, figures, last_report, report_of

SOURCES = {"java": "java/Buffers.java", "php": "foreign.php", "python": "foreign.py"}
PLANTED = {"small": (6000 * 1000, 6000), "large": (6000 * 3000, 6000)}
either_tracker = pytest.mark.parametrize("tracker", TRACKERS.values(), ids=TRACKERS)


def command_of(language):
    source = PROGRAMS / "leaks" / SOURCES[language]
    if language == "java":
        return [jdk(DEBIAN_RELEASE) / "bin/java", *MODEST, "-cp", compile_java(source), "Buffers"]
    return ["/usr/bin/python3" if language == "python" else "/usr/bin/php", source]


def by_marked_line(report, source):
    """The largest stack that runs through each line that ends in `leak NAME`, by NAME."""
    path = PROGRAMS / "leaks" / source
    lines = path.read_text().splitlines()
    found = {}
    for stack in report["stacks"]:
        for frame in stack["frames"]:
            if os.path.basename(frame["file"] or "") == path.name and frame["line"]:
                if mark := re.search(r"leak (\w+)$", lines[frame["line"] - 1]):
                    found.setdefault(mark[1], stack)
    return found


def assert_planted(report, language):
    found = by_marked_line(report, SOURCES[language])
    assert {name: figures(stack) for name, stack in found.items()} == PLANTED
    assert not any(stack["cut_short"] for stack in found.values())
    assert not any(report["drops"].values())


@either_tracker
@pytest.mark.parametrize("language", SOURCES)
def test_lines_that_share_their_native_frames_are_told_apart(language, tracker):
    with Process(*command_of(language)) as target:
        target.wait_for("ready")
        with attached(target.pid, *tracker) as tracking:
            target.send()
            target.wait_for("done")
            assert_planted(last_report(tracking.interrupt().stdout), language)


def test_a_busy_site_is_spared_most_walks_and_its_leaks_are_still_named_and_counted():
    with Process("/usr/bin/python3", PROGRAMS / "leaks/busy.py") as target:
        target.wait_for("ready")
        with attached(target.pid) as tracking:
            target.send()
            target.wait_for("done")
            report = last_report(tracking.interrupt().stdout)
    named = by_marked_line(report, "busy.py")
    unnamed = [stack for stack in report["stacks"] if stack["frames"][-1]["function"] == "[language frames not taken]"]
    (alike,) = (stack for stack in unnamed if stack["bytes"] == 100 * stack["blocks"] > 10000)
    assert figures(named["larger"]) == (2000 * 3000, 2000)
    assert alike["blocks"] + named["alike"]["blocks"] == 2000 and alike["blocks"] > 1000
    assert report["without_language_frames"]["blocks"] == sum(stack["blocks"] for stack in unnamed)
    assert not any(report["drops"].values())


@pytest.mark.parametrize("language", SOURCES)
def test_a_language_that_a_command_starts_later(language):
    command = " ".join(map(str, ["env", *command_of(language)]))
    assert_planted(report_of(command), language)


@either_tracker
def test_php_on_malloc_has_lines_for_large_blocks(tracker):
    script = PROGRAMS / "leaks/hoard.php"
    with Process("/usr/bin/php", script, env=os.environ | {"USE_ZEND_ALLOC": "0"}) as php:
        php.wait_for("ready")
        with attached(php.pid, "--min-size", "20000", *tracker) as tracking:
            php.send()
            php.wait_for("done")
            report = last_report(tracking.interrupt().stdout)
    assert by_marked_line(report, "hoard.php")["hoard"]["blocks"] == 2000


def test_without_bpf_the_agent_says_whose_frames_are_missing():
    without = ("setpriv", "--bounding-set", "-bpf,-perfmon,-sys_admin")
    command = " ".join(map(str, command_of("php")))
    result = run(*without, SONDE, "leaks", "--json", "-c", command)
    assert "stacks will have no php frames" in result.stderr
    assert figures(last_report(result.stdout)["stacks"][0]) == (6000 * 4000, 12000)


@either_tracker
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_plugin_that_is_rebuilt_under_its_path(tmp_path, tracker, build_id):
    builds = {"one": 111, "two": 222, "six": 666}
    for name, size in builds.items():
        flags = ("-shared", "-fPIC", f"-Wl,--build-id={build_id}", f"-DNAME={name}", f"-DBYTES={size}")
        shutil.copy(built("rebuilt.c", *flags), tmp_path / name)
    report = report_of(f"{built('reloader.c')} {' '.join(builds)}", *tracker, cwd=tmp_path)
    tops = [(stack["frames"][0], stack["bytes"]) for stack in report["stacks"]]
    assert {top["function"]: size for top, size in tops if top["module"] == "plugin.so"} == builds
