"""A stop does not change what a system call returns, nor when."""

import signal
import time
from pathlib import Path

import pytest
from support.harness import SONDE, Process, program, sonde, wait_until
from support.workload import stat_fields

# Longer than the program lets a timeout be late, so one that starts again is caught.
ASLEEP_S = 1.3
SYS_EPOLL_WAIT = 232


def by_leaks(pid):
    errors = sonde("leaks", "-p", pid, "--duration", "100ms").stderr
    assert "eBPF" not in errors and "not tracked" not in errors


def by_fastprobes(pid):
    sonde("-x", "fastprobes", "-p", pid, "-n", "pid$target:a.out:traced:entry {} BEGIN {exit(0)}")


def by_latency(pid):
    sonde("latency", "--fast", "-p", pid, "--duration", "100ms", "traced")


def by_killed_leaks(pid):
    with Process(SONDE, "leaks", "-p", pid) as tracer:
        tracer.wait_for("tracking process", "stderr")
        tracer.popen.send_signal(signal.SIGKILL)


def let_sleep(target, seconds):
    """From when all its threads are in their calls, which is after it has said that it is ready."""
    threads = Path(f"/proc/{target.pid}/task")
    wait_until(lambda: all(stat_fields(thread.name)[:1] in (["S"], []) for thread in threads.iterdir()))
    time.sleep(seconds)


def check_results(target, count):
    result = target.finish()
    lines = result.stdout.splitlines()
    assert [line for line in lines if not line.endswith(" ok")] == []
    assert (len(lines), result.returncode) == (count, 0)


def stop_while_blocked(stop, *arguments, asleep_s=ASLEEP_S):
    with Process(program("blocked_calls.c"), *arguments) as target:
        count = int(target.read_line().split()[1])
        if asleep_s:
            let_sleep(target, asleep_s)
        for _ in range(2):
            stop(target.pid)
            target.send()
        check_results(target, count)


def test_the_calls_pass_alone():
    stop_while_blocked(lambda pid: None, "threads", asleep_s=0.3)


@pytest.mark.parametrize("stop", [by_leaks, by_fastprobes, by_latency])
def test_a_thread_in_each_call(stop):
    stop_while_blocked(stop, "threads")


def test_each_call_in_the_thread_that_loads_the_agent():
    stop_while_blocked(by_leaks, "processes")


@pytest.mark.parametrize("stop", [by_fastprobes, by_latency, by_killed_leaks])
def test_a_write_in_the_only_thread(stop):
    stop_while_blocked(stop, "alone", "writev-pipe", asleep_s=0.1)


def test_calls_that_never_sleep():
    stop_while_blocked(by_leaks, "threads", "busy", asleep_s=0)


def test_many_stops_do_not_deepen_the_stack():
    with Process(program("blocked_calls.c"), "alone", "epoll_wait") as target:
        target.read_line()
        let_sleep(target, 0.1)
        depths = set()
        for _ in range(4):
            sonde("leaks", "-p", target.pid, "--duration", "1ms", status=None)
            call = Path(f"/proc/{target.pid}/syscall").read_text().split()
            if call[0] == str(SYS_EPOLL_WAIT):
                depths.add(call[-2])
        assert len(depths) == 1
        check_results(target, 1)


@pytest.mark.parametrize("name", ["writev-pipe", "nanosleep"])
def test_no_call_is_added_that_a_filter_forbids(name):
    stop_while_blocked(by_fastprobes, "filtered", name, asleep_s=0.1)


@pytest.mark.parametrize(
    "mode, name, effect",
    [
        ("alone", "connect-unix", "started the timeout of its call again (system call 42)"),
        ("alone", "only-io_pgetevents", "started the timeout of its call again (system call 333)"),
        ("filtered", "nanosleep", "started the timeout of its call again (system call 230)"),
        ("alone", "only-zerocopy", "may have made its call return early, with a short count (system call 44)"),
        ("threads", "send", None),
        ("threads", "epoll", None),
        ("threads", "recv", None),
    ],
)
def test_a_stop_that_shows_is_reported_once(mode, name, effect):
    with Process(program("blocked_calls.c"), mode, name) as target:
        target.read_line()
        let_sleep(target, 0.1)
        errors = sonde("latency", "--fast", "-p", target.pid, "--duration", "1ms", "traced").stderr
        expected = [f"sonde: stopping thread {target.pid} of process {target.pid} {effect}"] if effect else []
        assert [line for line in errors.splitlines() if "stopping" in line] == expected
