"""Python frames in the ready commands."""

import json
import re
import shlex
import signal
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.harness import SONDE, Process, conda, run, sonde, wait_until
from support.leak_reports import TRACKERS, report_of
from support.python import DEBIAN, SCRIPTS, VERSIONS, long, python

WORK = SCRIPTS / "work.py"
EVALUATOR = "_PyEval_EvalFrameDefault"
READ, FUTEX = "0", "202"


def line_of(text):
    return next(number for number, line in enumerate(WORK.read_text().splitlines(), 1) if text in line)


def cpu_seconds(pid):
    with open(f"/proc/{pid}/stat", encoding="ascii") as stat:
        return sum(map(int, stat.read().rsplit(")", 1)[1].split()[11:13])) / 100


@contextmanager
def working(version, job):
    with Process(python(version), WORK, job) as target:
        target.wait_for("running", "stderr")
        yield target


def profile(target, *arguments, seconds=0.4):
    """For this much of the target's CPU time, so that a busy machine gives as many samples."""
    with Process(SONDE, "profile", "-p", target.pid, "--hz", 2999, *arguments) as profiler:
        profiler.wait_for("profiling", "stderr")
        until = cpu_seconds(target.pid) + seconds
        wait_until(lambda: cpu_seconds(target.pid) >= until)
        return profiler.interrupt().stdout


def by_python_frames(report, unit="samples"):
    """Outermost first, each as "function:line"."""
    stacks = Counter()
    for stack in json.loads(report)["stacks"]:
        frames = (frame for frame in reversed(stack["frames"]) if frame["kind"] == "python")
        stacks[tuple(f"{frame['function']}:{frame.get('line', 0)}" for frame in frames)] += stack[unit]
    return stacks


def shares(stacks):
    total = sum(stacks.values())
    return {frames: 100 * count / total for frames, count in stacks.items()}


def share_of(stacks, function):
    return sum(share for frames, share in shares(stacks).items() if any(f.startswith(f"{function}:") for f in frames))


@pytest.mark.parametrize("version", [DEBIAN, *long(["3.9", "3.10", "3.12", "3.13", "3.14"])])
def test_py_spy_sees_the_same_frames_in_like_shares(version, tmp_path):
    spy = (conda("py-spy") / "bin/py-spy", "record", "--rate", 500, "--format", "raw", "-o", tmp_path / "raw")
    with working(version, "split") as target:
        ours = by_python_frames(profile(target, "--json", seconds=1))
        with Process(*spy, "--duration", 600, "--pid", target.pid) as recorder:
            recorder.wait_for("Sampling")
            until = cpu_seconds(target.pid) + 3
            wait_until(lambda: cpu_seconds(target.pid) >= until)
            recorder.popen.send_signal(signal.SIGINT)
            recorder.finish()
    theirs = Counter()
    for line in (tmp_path / "raw").read_text().splitlines():
        theirs[tuple(f"{name}:{number}" for name, number in re.findall(r"(\S+?) \(.*?:(\d+)\);?", line))] += int(line.split()[-1])
    assert sum(theirs.values()) > 500
    assert [frames for frames, _ in ours.most_common(3)] == [frames for frames, _ in theirs.most_common(3)]
    for frames in ours.keys() | theirs.keys():
        assert shares(ours).get(frames, 0) == pytest.approx(shares(theirs).get(frames, 0), abs=7), frames
    for function, planted in ("heavy", 70), ("medium", 20), ("light", 10):
        assert share_of(ours, function) == pytest.approx(planted, abs=4)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_thread_without_the_gil_has_its_own_frames(version):
    with working(version, "beside") as target:
        report = profile(target, "--json")
    stacks = by_python_frames(report)
    assert share_of(stacks, "squeeze") > 20 and share_of(stacks, "split") > 20
    for stack in json.loads(report)["stacks"]:
        names = [frame["function"] for frame in stack["frames"]]
        assert "deflate" not in names or ("squeeze" in names and "split" not in names)
        assert "{unknown}" not in names or stack["samples"] < 3


@pytest.mark.parametrize("version", [version for version in VERSIONS if version != "3.9"])
def test_samples_at_the_edges_of_the_evaluator_keep_their_place(version):
    with working(version, "resume") as target:
        report = json.loads(profile(target, "--json"))
    misplaced = 0
    for stack in report["stacks"]:
        names = [frame["function"] for frame in stack["frames"]]
        last_evaluator = len(names) - 1 - names[::-1].index(EVALUATOR)
        misplaced += stack["samples"] * (names[last_evaluator - 1] != "<module>")
    assert misplaced < report["total"] / 25


def test_what_the_evaluator_inlines_is_called_by_python():
    with working("3.9", "split") as target:  # conda-forge leaves the debug information in
        folded = profile(target, "--folded", seconds=0.1)
    assert f"{EVALUATOR};heavy;call_function;" in folded
    assert not re.search(rf"(?<!{EVALUATOR});(split|heavy|spin)[; ]", folded)


def test_every_format(tmp_path):
    place = f"{WORK}:{line_of('while turns')}"
    with working(DEBIAN, "split") as target:
        table = profile(target, "--flamegraph", tmp_path / "page.html", "--pprof", tmp_path / "cpu.pprof", seconds=0.1)
        folded = profile(target, "--folded", seconds=0.1)
    assert re.search(rf"^ +\d+\.\d% .* spin  {place}$", table, re.M)
    assert f"{EVALUATOR};<module>;split;heavy;spin " in folded
    assert '["heavy","python"]' in (tmp_path / "page.html").read_text()
    assert f"spin {place}" in run("go", "tool", "pprof", "-top", "-lines", tmp_path / "cpu.pprof").stdout


def waits(target):
    report = sonde("profile", "--off-cpu", "--json", "--duration", "100ms", "-p", target.pid).stdout
    return by_python_frames(report, "microseconds")


def test_off_cpu():
    with working(DEBIAN, "naps") as target:
        (frames, _), *_ = waits(target).most_common()
    assert frames[-1] == f"nap:{line_of('time.sleep')}" and frames[-2].startswith("naps:")


@pytest.mark.parametrize("version", VERSIONS)
def test_threads_that_hang_from_before_the_start(version):
    with working(version, "hangs") as target:
        target.wait_for("hanging", "stderr")
        tasks = Path(f"/proc/{target.pid}/task")
        wait_until(lambda: sorted((task / "syscall").read_text().split()[0] for task in tasks.iterdir()) == [READ, FUTEX])
        stacks = waits(target)
    reader = tuple(f"{name}:{line_of('readline')}" for name in ("hangs", "<lambda>"))
    assert sorted(tuple(frame.split(".")[-1] for frame in frames[-2:]) for frames in stacks)[0] == reader
    assert share_of(stacks, "hang") == pytest.approx(50, abs=5) == share_of(stacks, "hangs")


def test_callees_of_a_native_function():
    with working(DEBIAN, "sorts") as target:
        report = sonde("latency", "--json", "--callees", "--duration", "500ms", "-p", target.pid, "PyObject_CallOneArg")

    def find(tree, name):
        found = (callee if callee["function"] == name else find(callee, name) for callee in tree.get("callees", []))
        return next(filter(None, found), None)

    weigh = find(json.loads(report.stdout.splitlines()[-1])["functions"][0]["tree"], "weigh")
    assert find(weigh, "nap")["off_cpu_ns"] > 100e6


@pytest.mark.parametrize("tracker", TRACKERS)
@pytest.mark.parametrize("version", VERSIONS[:1] + long(["3.9", "3.14"]))
def test_leaks(version, tracker):
    report = report_of(shlex.join([str(python(version)), "-S", str(WORK), "leak"]), *TRACKERS[tracker])
    totals = Counter()
    for stack in report["stacks"]:
        totals[tuple((frame["function"], frame["line"]) for frame in stack["frames"] if frame["file"] == str(WORK))] += stack["bytes"]
    place = ("hoard", line_of("bytearray(5000)")), ("leak", line_of("        hoard(kept)")), ("<module>", line_of("globals()"))
    assert totals[place] == 100 * 5001
