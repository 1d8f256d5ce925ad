"""Hits that are recorded in the process and run in batches give what plain probes give."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.harness import program, tracing
from support.user_probes import ask, notices, puppet

pytestmark = pytest.mark.skipif(
    "fsgsbase" not in Path("/proc/cpuinfo").read_text(), reason="this processor has no FSGSBASE"
)
FAST = ("-x", "fastprobes")
COUNT = "pid$target::counted:entry { @ = count(); }"
# Older kernels fire a probe in every process that shares the memory, batched or not.
tells_sharers_apart = pytest.mark.skipif(
    tuple(map(int, os.uname().release.split(".")[:2])) < (6, 10),
    reason="this kernel's uprobes go by address space",
)


def holds_rings(target):
    return "bpf-map" in Path(f"/proc/{target.pid}/maps").read_text()


@contextmanager
def traced(script, *options, is_batched=True):
    with puppet(program("pid/batches.c")) as target:
        with tracing(script, *options, "-p", target.pid) as tracer:
            assert holds_rings(target) == (is_batched and "fastprobes" in options)
            yield target, tracer


def numbers(tracer):
    result = tracer.interrupt()
    assert notices(result) == ""
    return [int(word) for word in result.stdout.split()]


@pytest.mark.parametrize(
    "work",
    [
        "call 100000",
        "succeed 100",
        "crowd 400",
        "signals 500000",
        "fork 1000",
        pytest.param("vfork 1000", marks=tells_sharers_apart),
        pytest.param("twin 20000", marks=tells_sharers_apart),
    ],
)
def test_each_call_is_seen_once_and_in_its_own_thread(work):
    script = """
        pid$target::counted:entry { self->began[arg15] = timestamp; @entries = sum(arg0 == tid); }
        pid$target::counted:return {
            @returns = sum(arg1 == tid && pid == $target && self->began[arg15] && self->began[arg15] <= timestamp);
            self->began[arg15] = 0;
            @all = count();
        }"""
    with traced(script, *FAST) as (target, tracer):
        ask(target, "call 10")
        ask(target, work)
        calls = int(ask(target, "call 10"))
        assert numbers(tracer) == [calls] * 3


def lines_of_mix(script, *options, **keywords):
    with traced(script, *options, **keywords) as (target, tracer):
        ask(target, "mix 1000")
        result = tracer.interrupt()
    assert notices(result) == ""
    return result.stdout.split()


@pytest.mark.parametrize(
    "script, is_batched",
    [
        pytest.param(
            """pid$target::through_pointer:entry, pid$target::through_pointer:return, pid$target::doubled:return {
                printf("%s:%s:%d\\n", probefunc, probename, probename == "entry" ? arg0 : arg1); }
            syscall::getppid:entry /pid == $target/ { printf("getppid\\n"); }""",
            True,
            id="records keep their order among those of other providers",
        ),
        pytest.param(
            """pid$target::named:entry { self->number = arg0; }
            pid$target::named:return { printf("%d:%s\\n", self->number, copyinstr(arg1)); }""",
            True,
            id="a clause that reads memory comes after the recorded ones",
        ),
        pytest.param(
            """pid$target::interpret:entry { self->count = arg0; }
            pid$target::interpret:return { printf("%d:%d\\n", self->count, arg1); }""",
            True,
            id="a function with computed gotos",
        ),
        pytest.param(
            """BEGIN { least = 990; } pid$target::named:entry /arg0 >= least/ { printf("%d\\n", arg0); }""",
            True,
            id="a global that only BEGIN sets",
        ),
        pytest.param(
            """pid$target::named:entry { self->number = arg0; }
            syscall::getppid:entry /self->number/ { printf("%d\\n", self->number); }""",
            False,
            id="a thread's variable that another provider reads",
        ),
        pytest.param(
            """syscall::getppid:entry /pid == $target/ { hundreds++; }
            pid$target::named:entry /arg0 % 100 == 0/ { printf("%d\\n", hundreds); }""",
            False,
            id="a global that changes",
        ),
    ],
)
def test_output_is_that_of_plain_probes(script, is_batched):
    plain = lines_of_mix(script)
    assert len(plain) >= 10
    assert lines_of_mix(script, *FAST, is_batched=is_batched) == plain


def test_records_of_many_threads_are_in_time_order():
    with traced('pid$target::counted:entry { printf("%d\\n", timestamp); }', *FAST) as (target, tracer):
        calls = int(ask(target, "crowd 20"))
        times = numbers(tracer)
    assert len(times) == calls
    assert times == sorted(times)


def test_exit_counts_the_hits_before_it_and_no_others():
    script = "pid$target::named:entry { @ = count(); } syscall::getppid:entry /pid == $target/ { exit(0); }"
    with traced(script, *FAST) as (target, tracer):
        ask(target, "mix 1000")
        assert tracer.finish().stdout.split() == ["100"]


def test_the_hits_of_an_idle_thread_are_not_kept_waiting():
    with traced('pid$target::named:entry { printf("%d\\n", arg0); }', *FAST) as (target, tracer):
        ask(target, "mix 3")
        assert [tracer.read_line() for _ in range(3)] == ["0", "1", "2"]


def test_a_fault_is_reported_for_each_hit():
    with traced("pid$target::named:entry { @ = sum(10 / (arg0 % 5)); }", *FAST) as (target, tracer):
        ask(target, "mix 20")
        result = tracer.interrupt()
    assert (int(result.stdout), result.stderr.count("divide-by-zero")) == (4 * (10 + 5 + 3 + 2), 4)


def test_a_stopped_sonde_neither_holds_up_the_process_nor_loses_hits():
    with traced(COUNT, *FAST) as (target, tracer):
        tracer.popen.send_signal(signal.SIGSTOP)
        calls = int(ask(target, "call 200000"))
        tracer.popen.send_signal(signal.SIGCONT)
        assert numbers(tracer) == [calls]


def test_two_sondes_keep_their_hits_apart():
    with traced(COUNT, *FAST) as (target, first):
        with tracing("pid$target::named:entry { @ = sum(arg0); }", *FAST, "-p", target.pid) as second:
            calls = int(ask(target, "mix 1000"))
            assert numbers(second) == [sum(range(1000))]
        assert numbers(first) == [calls]


def test_the_rings_go_when_sonde_ends():
    with traced(COUNT, *FAST) as (target, tracer):
        tracer.interrupt()
        assert not holds_rings(target)


def test_after_a_kill_the_next_sonde_takes_the_rings_out():
    with traced(COUNT, *FAST) as (target, tracer):
        tracer.popen.kill()
        tracer.finish()
        with tracing(COUNT, "-p", target.pid):
            assert not holds_rings(target)
