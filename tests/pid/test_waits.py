"""A thread waits for its probes only while sonde can answer."""

import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.harness import SONDE, Process, program, sonde, tracing, wait_until
from support.user_probes import ask, plugin, puppet

PROBES = "pid$target::plugin_work:entry, pid$target::plugin_work:return { @ = count(); }"
# A wait in vain spins for 2,000 ms, and gets a quarter of that even if four want its CPU.
STALL_MS = 400
PATIENCE_MS = 2000


@contextmanager
def reloading():
    with Process(program("pid/reloads.c"), plugin()) as target:
        target.wait_for("ready")
        yield target


def longest_round_ms(target):
    """In CPU time, and in real time."""
    return tuple(map(int, target.finish().stdout.split()))


@contextmanager
def warm_puppet():
    """A first load reads the disk, which would count as time too."""
    with puppet() as target:
        ask(target, f"load {plugin()}")
        yield target


def status_of(process):
    return Path(f"/proc/{process.pid}/stat").read_text().split()[2]


def cpu_ms(process):
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) // 1000000


def test_sonde_comes_and_goes_while_a_library_does(mode):
    with reloading() as target:
        for _ in range(8):
            sonde("-Zqn", PROBES, *mode, "-p", target.pid, "--duration", "20ms")
        assert longest_round_ms(target)[0] < STALL_MS


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_leaks_without_its_agent_leaves(ending):
    """How long an answer takes depends on the machine. A wait for none lasts its whole patience."""
    with reloading() as target:
        with Process(SONDE, "leaks", "--no-agent", "--interval", "50ms", "-p", target.pid) as tracer:
            tracer.read_line()
            tracer.popen.send_signal(ending)
            assert "before sonde was ready" not in tracer.finish().stderr
        assert longest_round_ms(target)[1] < PATIENCE_MS


def test_what_a_suspended_leaks_misses_is_reported():
    with warm_puppet() as target, Process(SONDE, "leaks", "--no-agent", "-p", target.pid) as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        tracer.popen.send_signal(signal.SIGSTOP)
        wait_until(lambda: status_of(tracer) == "T")
        before_ms = cpu_ms(target)
        assert ask(target, f"load {plugin()}") == "3"
        assert cpu_ms(target) - before_ms < STALL_MS
        tracer.popen.send_signal(signal.SIGCONT)
        tracer.wait_for("ran a new library before sonde was ready", "stderr")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_wait_ends_with_sonde(number):
    # system() keeps sonde from answering, so that the thread is sure to be waiting.
    busy = 'pid$target::work:entry { system("echo busy; exec sleep 100 >/dev/null"); }'
    with warm_puppet() as target, tracing(PROBES + busy, "-Zw", "-p", target.pid) as tracer:
        ask(target, "call 1")
        tracer.wait_for("busy")
        before_ms = cpu_ms(target)
        target.send(f"load {plugin()}")
        wait_until(lambda: cpu_ms(target) > before_ms + 20)
        tracer.popen.send_signal(number)
        signalled_ms = cpu_ms(target)
        assert target.read_line() == "3"
        assert cpu_ms(target) - signalled_ms < STALL_MS


def test_what_a_suspended_sonde_misses_is_reported():
    with warm_puppet() as target, tracing(PROBES, "-Z", "-p", target.pid) as tracer:
        tracer.popen.send_signal(signal.SIGSTOP)
        wait_until(lambda: status_of(tracer) == "T")
        before_ms = cpu_ms(target)
        assert ask(target, f"load {plugin()}") == "3"
        assert cpu_ms(target) - before_ms < STALL_MS
        tracer.popen.send_signal(signal.SIGCONT)
        tracer.wait_for("ran new code before its probes were ready", "stderr")
        assert ask(target, f"load {plugin()}") == "3"
        assert tracer.interrupt().stdout.split() == ["4"]
