"""Python frames in ustack(), against what Python itself says they are."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support.harness import ROOT, Process, program, run, sonde, tracing
from support.python import DEBIAN, RELEASES, SCRIPTS, VERSIONS, python

EVALUATOR = "_PyEval_EvalFrameDefault"
MARK = 'syscall::getppid:entry /progenyof($target)/ { ustack(256); printf("end\\n"); }'
SORT = "import os; sorted([1], key=lambda item: os.getppid())"


def stacks_in(output):
    return [[line.strip() for line in block.strip().splitlines()] for block in output.split("end\n")[:-1]]


def python_only(frames):
    return [frame for frame in frames if "`" not in frame]


def witness(version, scenes, *options):
    """Attaches to a running witness. Returns sonde's stacks, Python's own, and sonde's notices."""
    with Process(python(version), SCRIPTS / "witness.py") as target:
        target.wait_for("ready")
        with tracing(MARK, "-p", target.pid, *options) as tracer:
            target.send(scenes)
            said = target.finish()
            assert said.returncode == 0, said.stderr
            seen = tracer.finish()
    told = [["%s (%s:%d)" % tuple(frame) for frame in json.loads(line)] for line in said.stdout.splitlines()]
    return stacks_in(seen.stdout), told, seen.stderr


@pytest.mark.parametrize("version", RELEASES)
def test_layout_is_that_of_the_headers(version, tmp_path):
    headers = run(python(version), "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout.strip()
    folders = (headers, f"{headers}/internal", f"{headers}/internal/mimalloc", ROOT / "src")
    run("gcc", *(f"-I{folder}" for folder in folders), SCRIPTS / "layout.c", "-o", tmp_path / "layout")
    assert run(tmp_path / "layout").stdout == ""


@pytest.mark.parametrize("version", RELEASES)
def test_frames_are_those_that_python_reports(version):
    seen, told, notices = witness(version, "reuse kinds threads forks lines")
    assert len(told) > 300 and "sonde" not in notices
    assert [python_only(frames)[1:] for frames in seen] == told
    for frames in seen:
        assert python_only(frames)[0].startswith("mark (")
        # Native calls come between Python frames only by way of the evaluator.
        callers = [caller for frame, caller in zip(frames, frames[1:]) if "`" not in frame and "`" in caller]
        evaluators = [frame for frame in frames if EVALUATOR in frame]
        assert "`" in frames[-1] and (version == DEBIAN or callers == evaluators)


@pytest.mark.parametrize("version", VERSIONS)
def test_deep_recursion_is_marked_as_cut(version):
    (seen,), (told,), notices = witness(version, "deep")
    frames = python_only(seen)[1:]
    assert len(seen) == 256 and len(frames) > 50 and frames == told[: len(frames)]
    assert "1 stack could not be walked to the end" in notices


@pytest.mark.long
@pytest.mark.timeout(900)
def test_more_code_objects_than_are_kept():
    seen, told, _ = witness(DEBIAN, "many kinds", "-x", "bufsize=64m")
    assert len(told) > 100_000 and [python_only(frames)[1:] for frames in seen] == told


def outline(frames, *natives):
    names = (re.sub(r".*`|\+0x.*", "", frame) for frame in frames)
    return [name for name in names if name.endswith(")") or name in (EVALUATOR, *natives)]


@pytest.mark.parametrize("probe", ["syscall::getppid:entry /pid == $target/", "pid$target:libc:getppid:entry"])
@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fno-pic")], ids=["pie", "fixed"])
def test_an_embedded_library(probe, flags):
    embedder = program("python/embedder.c", "-I/usr/include/python3.11", "-lpython3.11", *flags)
    command = shlex.join([str(embedder), "import os\ncall_back(lambda: os.getppid())"])
    frames = sonde("-qn", f"{probe} {{ ustack(); }}", "-c", command).stdout.split("\n")
    assert outline((frame.strip() for frame in frames), "call_back", "main") == [
        "<lambda> (<string>:2)", EVALUATOR, "call_back", "<module> (<string>:2)", EVALUATOR, "main",
    ]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stripped_interpreter_that_is_gone_at_once(version, tmp_path):
    stripped = tmp_path / "renamed"
    run("strip", python(version).resolve(), "-o", stripped)
    home = {"PYTHONHOME": str(python(version).parents[1]), "LD_LIBRARY_PATH": str(python(version).parents[1] / "lib")}
    command = shlex.join([str(stripped), "-c", f"{SORT}; os._exit(0)"])
    (frames,) = stacks_in(sonde("-qn", MARK, "-c", command, env=home).stdout)
    assert python_only(frames) == ["<lambda> (<string>:1)", "<module> (<string>:1)"]
    assert frames.index("<module> (<string>:1)") - frames.index("<lambda> (<string>:1)") > 3


@pytest.mark.parametrize("version", VERSIONS)
def test_an_evaluator_that_has_just_been_called_has_no_frames(version):
    script = (
        "syscall::getpgrp:entry /pid == $target/ { self->on = 1; }"
        f'pid$target::{EVALUATOR}:entry /self->on/ {{ self->on = 0; ustack(); printf("end\\n"); }}'
    )
    command = shlex.join([str(python(version)), "-Sc", f"import os; os.getpgrp(); {SORT}"])
    (frames,) = stacks_in(sonde("-qn", script, "-c", command).stdout)
    assert outline(frames) == [EVALUATOR, "<module> (<string>:1)", EVALUATOR]


@pytest.mark.parametrize("start", ["pass", "os.fork() and os._exit(0)"], ids=["plain", "daemon"])
def test_programs_that_a_target_starts(start, tmp_path):
    name = f"py{os.getpid()}"  # since a daemon has no ancestor to be known by
    (tmp_path / name).symlink_to(python(DEBIAN))
    source = f"import os, time; {start}\nfor _ in range(30): time.sleep(0.01); os.getppid()\nos.getpgrp(); os.getppid()"
    script = (
        f'syscall::getppid:entry /execname == "{name}"/ {{ @[ustack()] = count(); }} END {{ trunc(@); }}'
        f'syscall::getpgrp:entry /execname == "{name}"/ {{ self->is_last = 1; }}'
        'syscall::getppid:entry /self->is_last/ { ustack(); printf("end\\n"); }'
    )
    once = shlex.join([str(tmp_path / name), "-Sc", source]) + " | cat"
    command = shlex.join(["sh", "-c", f"{once}; {once}"])
    stacks = stacks_in(sonde("-qn", script, "-c", command).stdout)
    assert [python_only(frames) for frames in stacks] == 2 * [["<module> (<string>:3)"]]


def test_a_subinterpreter_is_inside_its_caller():
    source = "import _xxsubinterpreters as s\ns.run_string(s.create(), 'import os; os.getppid()')"
    (frames,) = stacks_in(sonde("-qn", MARK, "-c", shlex.join([str(python(DEBIAN)), "-c", source])).stdout)
    assert outline(frames) == ["<module> (<string>:1)", EVALUATOR, "<module> (<string>:2)", EVALUATOR]


def test_names_stay_text():
    source = r"import os; exec(compile('os.getppid()', 'a\x1b[2J\udcff' + 'b' * 5000, 'exec'))"
    (frames,) = stacks_in(sonde("-qn", MARK, "-c", shlex.join([str(python(DEBIAN)), "-c", source])).stdout)
    assert re.fullmatch(r"<module> \(a\\x1b\[2J\\xffb{2042}\.\.\.:1\)", python_only(frames)[0])


def assert_only_native(interpreter, reason):
    result = sonde("-qn", MARK, "-c", shlex.join([str(interpreter), "-c", SORT]))
    (frames,) = stacks_in(result.stdout)
    assert python_only(frames) == [] and "`_start" in frames[-1]
    assert result.stderr.count("no Python frames in") == 1
    assert f"{reason}, and sonde reads CPython 3.9 to 3.14" in result.stderr


@pytest.mark.parametrize(
    "version, reason",
    [
        (0x030F00F0, "it is Python 3.15"),
        (0x030B00A1, "it is a preview of Python 3.11"),
        (0x030C00F0, "it is not laid out as a stock Python 3.12 is"),
    ],
)
def test_an_unknown_version_has_native_frames_and_a_notice(version, reason, tmp_path):
    copy = Path(shutil.copy(python(DEBIAN), tmp_path))
    address = re.search(r"(\w+) R Py_Version", run("nm", "-D", copy).stdout)[1]
    where = run("objdump", "-sF", f"--start-address=0x{address}", f"--stop-address={int(address, 16) + 4}", copy)
    with copy.open("r+b") as file:
        file.seek(int(re.search(r"file offset: (0x\w+)", where.stdout)[1], 16))
        file.write(version.to_bytes(4, "little"))
    assert_only_native(copy, reason)


@pytest.mark.long
def test_an_old_version_has_native_frames_and_a_notice():
    assert_only_native(python("3.8"), "it is older than Python 3.9")
