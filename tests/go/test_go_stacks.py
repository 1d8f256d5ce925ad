"""Stacks have Go's names and lines, and go on across its stacks."""

import re
import sys

import pytest
from support.harness import PROGRAMS, sonde
from support.leak_reports import TRACKERS, report_of
from support.user_probes import trace

pytestmark = pytest.mark.timeout(400)


def stacks_at(probe, command):
    """The functions of each stack, innermost first, and all of them whole."""
    traced = trace(f'{probe} /pid == $target/ {{ ustack(); printf("end\\n"); }}', command)
    assert traced.notices == ""
    names = [re.sub(r".*`|(\.abi0)?\+0x.*", "", line).strip() for line in traced.lines]
    return [stack.split() for stack in " ".join(names).split(" end") if stack]


def has_in_order(stack, *names):
    rest = iter(stack)
    return all(name in rest for name in names)


def profile(command, *options):
    result = sonde("profile", "--folded", "--hz", "997", *options, "-c", command)
    rows = (line.rpartition(" ") for line in result.stdout.splitlines() if ";" in line)
    return {stack: int(count) for stack, _, count in rows}


def bytes_from(report, *names):
    return sum(
        stack["bytes"]
        for stack in report["stacks"]
        if has_in_order([frame["function"] for frame in stack["frames"]], *names)
    )


def test_profile_has_inlined_calls_and_their_lines(shop):
    source = PROGRAMS / "go/shop/main.go"
    stacks = profile(f"{shop} spin", "--lines")
    hottest = max(stacks, key=stacks.get).split(";")
    assert [frame.split()[0] for frame in hottest[:3]] == ["runtime.goexit", "runtime.main", "main.main"]
    for frame, name in zip(hottest[3:6], ("outer", "middle", "inner"), strict=True):
        (line,) = (n for n, text in enumerate(source.read_text().splitlines(), 1) if f"// {name} calls" in text)
        assert re.fullmatch(rf"main\.{name} .*main\.go:{line}\)?", frame)


def test_the_vdso_runs_on_the_threads_stack(shop):
    in_vdso = [stack for stack in profile(f"{shop} clock") if "clock_gettime" in stack and "time.now" in stack]
    assert in_vdso and all(";main.main;main.clock;" in stack for stack in in_vdso)


def test_the_system_stack_leads_to_its_goroutine(shop):
    stacks = stacks_at("pid$target::runtime.newproc1:entry", f"{shop} embedded")
    ours = [stack for stack in stacks if "main.inParallel" in stack]
    assert len(ours) == 10
    assert all(has_in_order(stack, "runtime.systemstack", "runtime.newproc", "main.main") for stack in ours)


def test_growing_a_stack_leads_to_the_function_that_needs_it(shop):
    stacks = stacks_at("pid$target::runtime.copystack:return", f"{shop} embedded")
    assert sum(has_in_order(stack, "runtime.morestack", "main.descend", "runtime.goexit") for stack in stacks) >= 10


def test_a_signal_handler_leads_to_what_it_interrupted(shop):
    stacks = stacks_at("pid$target::runtime.sighandler:entry", f"{shop} signal")
    assert any(has_in_order(stack, "runtime.sigtramp", "main.main") for stack in stacks)


def test_cgo_in_both_directions(mixed):
    (inner,) = stacks_at("syscall::getppid:entry", f"{mixed} nest")
    way_out = ("runtime.asmcgocall", "runtime.cgocall", "main._Cfunc_c_outer", "main.callOut", "runtime.goexit")
    assert has_in_order(inner, "main._Cfunc_c_inner", "main.callBack", "crosscall2", *way_out)
    (after_move,) = stacks_at("syscall::getpgrp:entry", f"{mixed} nest")
    assert has_in_order(after_move, *way_out)


def test_a_thread_that_c_started(mixed):
    stacks = stacks_at("syscall::getppid:entry", f"{mixed} thread")
    assert [has_in_order(stack, "main.callBack", "crosscall2") for stack in stacks] == [True, True]


@pytest.mark.parametrize("tracker", TRACKERS)
def test_leaks_are_the_programs_and_name_its_go(mixed, tracker):
    kept = report_of(f"{mixed} keep", "--error-exitcode", "9", *TRACKERS[tracker])
    assert kept["lost"]["blocks"] == 0
    assert bytes_from(kept, "main.keep", "main.main") == bytes_from(kept, "runtime.asmcgocall") == 100 * 777
    lost = report_of(f"{mixed} lose", *TRACKERS[tracker])
    assert bytes_from(lost, "main.lose", "main.main") == 100 * 4321
    assert lost["lost"]["blocks"] > 90  # a goroutine's stack may still hold the last few


def test_leaks_says_why_it_has_nothing_to_track(shop):
    result = sonde("leaks", "-c", f"{shop} sleep", status=None)
    if b"libc.so" in shop.read_bytes():
        assert result.returncode == 0
    else:
        assert result.returncode != 0 and "go runtime has a heap of its own" in result.stderr


@pytest.mark.long
def test_go_as_a_library(library):
    command = f"{sys.executable} -c 'import ctypes; ctypes.CDLL(\"{library}\").c_outer()'"
    (stack,) = stacks_at("syscall::getppid:entry", command)
    assert has_in_order(stack, "main._Cfunc_c_inner", "main.callBack", "crosscall2", "c_outer", "ffi_call")
    script = """pid$target::main.descend:entry { self->in[arg15] = 1; }
        pid$target::main.descend:return /self->in[arg15]/ { @ = count(); }"""
    assert [line.strip() for line in trace(script, command, "-Z").lines] == ["201"]
