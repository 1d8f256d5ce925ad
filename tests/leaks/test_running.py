"""`sonde leaks -p`: joining a running process, and leaving it as it was."""

import json
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.harness import SONDE, Process, sonde, tracing, wait_until
from support.leak_reports import (
    TRACKERS,
    attached,
    built,
    by_mark,
    figures,
    last_report,
    planted,
)


@pytest.fixture(params=TRACKERS)
def tracker(request):
    return TRACKERS[request.param]


@pytest.fixture
def server():
    with Process(built("server.c")) as process:
        process.wait_for("ready")
        yield process


def ask(server, line="", times=1):
    for _ in range(times):
        server.send(line)
        server.wait_for("ready")


def next_report(tracking):
    return json.loads(tracking.read_line())


def libc_code(pid):
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    line = next(line for line in maps if "r-xp" in line and "libc.so" in line)
    start, end = (int(word, 16) for word in line.split()[0].split("-"))
    with open(f"/proc/{pid}/mem", "rb") as memory:
        memory.seek(start)
        return memory.read(end - start)


def test_counts_what_came_after_the_attach_and_restores_the_code(server, tracker):
    before = libc_code(server.pid)
    ask(server, times=20)
    with attached(server.pid, *tracker) as tracking:
        ask(server, times=30)
        report = last_report(tracking.interrupt().stdout)
    assert planted(report, "server.c") == {"request": (30000, 30), "cache": (80000, 16)}
    assert "lost" not in report
    ask(server)
    assert libc_code(server.pid) == before


def test_ebpf_loads_nothing(server):
    maps = Path(f"/proc/{server.pid}/maps")
    with attached(server.pid, "--no-agent"):
        ask(server)
        assert "memfd:sonde-" not in maps.read_text()


def test_names_resolve_after_the_exit(server, tracker):
    with attached(server.pid, *tracker) as tracking:
        ask(server, times=3)
        server.finish()
        assert planted(last_report(tracking.finish().stdout), "server.c")["request"] == (3000, 3)


def test_verdicts(tracker):
    with Process(built("server.c"), "busy") as server:
        server.wait_for("ready")
        with attached(server.pid, "--interval", "0.5", "--error-exitcode", 4, *tracker) as tracking:
            while (report := next_report(tracking))["elapsed_ns"] < 2e9:
                pass
            assert tracking.interrupt().returncode == 4
    stacks = by_mark(report, "server.c")
    assert {name: stack["verdict"] for name, stack in stacks.items()} == {
        "request": "growing",
        "cache": "steady",
    }
    rate = stacks["request"]["bytes"] / (report["elapsed_ns"] / 1e9)
    assert rate / 2 < stacks["request"]["bytes_per_second"] < rate * 2


@pytest.mark.parametrize("form", [(), ("--json",)], ids=["text", "json"])
def test_what_grows_comes_before_what_is_larger(form):
    with Process(built("drip.c")) as target:
        target.wait_for("ready")
        options = ("--top", 1, "--duration", 2, "--error-exitcode", 9, *form)
        with Process(SONDE, "leaks", "-p", target.pid, *options) as tracking:
            tracking.wait_for("tracking process", "stderr")
            target.send()
            result = tracking.finish()
    assert result.returncode == 9
    if form:
        assert list(by_mark(last_report(result.stdout), "drip.c")) == ["growing"]
    else:
        assert "growing by" in result.stdout and "1 block from other stacks" in result.stdout


def test_older_than_leaves_out_young_blocks(server):
    with attached(server.pid, "--interval", "0.1", "--older-than", "1.5s") as tracking:
        ask(server, times=2)
        assert next_report(tracking)["stacks"] == []
        while next_report(tracking)["blocks"] < 4:
            pass
        ask(server, times=3)
        stack = by_mark(last_report(tracking.interrupt().stdout), "server.c")["request"]
    assert figures(stack) == (2000, 2)
    assert stack["newest_ns"] >= 1.5e9


@pytest.mark.parametrize("change", ["fork", "exec"])
def test_follows_fork_and_exec(server, tracker, change):
    with attached(server.pid, "--interval", "0.1", *tracker) as tracking:
        ask(server, change)

        def is_seen():
            ask(server)
            return "request" in by_mark(next_report(tracking), "server.c")

        wait_until(is_seen)
        stack = by_mark(last_report(tracking.interrupt().stdout), "server.c")["request"]
    assert (stack["pids"] == [server.pid]) == (change == "exec")
    ask(server)


def test_workers_from_before_the_attach_are_tracked(server, tracker):
    ask(server, "fork")
    with attached(server.pid, *tracker) as tracking:
        ask(server, times=5)
        stack = by_mark(last_report(tracking.interrupt().stdout), "server.c")["request"]
    assert figures(stack) == (5000, 5)
    assert stack["pids"] != [server.pid]


def test_a_library_that_came_and_went_while_sonde_was_stopped():
    with Process(built("opener.c"), "wait", built("plugin.c", "-shared", "-fPIC")) as target:
        target.wait_for("ready")
        with attached(target.pid) as tracking:
            tracking.popen.send_signal(signal.SIGSTOP)
            target.send()
            target.wait_for("done")
            tracking.popen.send_signal(signal.SIGCONT)
            report = last_report(tracking.interrupt().stdout)
    found = planted(report, "plugin.c")
    assert (found["constructor"], found["plugin"]) == ((123, 1), (456, 1))


@pytest.mark.parametrize("probes_first", [True, False])
def test_new_libraries_are_seen_beside_a_sonde_that_waits_for_them_too(probes_first):
    plugin = built("plugin.c", "-shared", "-fPIC")
    script = f'pid$target:{plugin.name}::entry {{ seen = 1; }} END {{ printf("%d", seen); }}'
    with Process(built("opener.c"), "wait", plugin) as target, ExitStack() as stack:
        target.wait_for("ready")
        starts = {"probes": tracing(script, "-Z", "-p", target.pid), "leaks": attached(target.pid)}
        sondes = {name: stack.enter_context(starts[name]) for name in sorted(starts, reverse=probes_first)}
        target.send()
        target.wait_for("done")
        assert sondes["probes"].interrupt().stdout.strip() == "1"
        result = sondes["leaks"].interrupt()
    report = last_report(result.stdout)
    assert report["tracker"] == "agent" and "can't patch" not in result.stderr
    assert planted(report, "plugin.c")["constructor"] == (123, 1)


def test_a_full_ring_blocks_nothing_and_shows_no_false_leak(tracker):
    with Process(built("threads.cc"), 300, "wait") as target:
        target.wait_for("ready")
        with attached(target.pid, "--buffer-size", "16k", *tracker) as tracking:
            tracking.popen.send_signal(signal.SIGSTOP)
            target.send()
            target.wait_for("done")
            tracking.popen.send_signal(signal.SIGCONT)
            result = tracking.interrupt()
    report = last_report(result.stdout)
    assert report["drops"]["frees"] > 0 and report["drops"]["blocks_set_aside"] > 0
    assert "frees were dropped" in result.stderr
    assert report["stacks"] == []


@pytest.mark.parametrize("cycles", [8, pytest.param(200, marks=pytest.mark.long)])
def test_busy_threads_survive_attaching_and_kill_9(cycles):
    with Process(built("threads.cc"), 0) as target:
        target.wait_for("ready")
        before = libc_code(target.pid)
        sizes = []
        for cycle in range(cycles):
            with attached(target.pid, *["--sample"] * (cycle % 3 == 2)) as tracking:
                if cycle % 2 == 0:
                    tracking.popen.kill()
                    continue
                assert last_report(tracking.interrupt().stdout)["tracker"] == "agent"
            sizes.append(Path(f"/proc/{target.pid}/maps").read_text().count("sonde"))
        assert libc_code(target.pid) == before
        assert sizes[-1] == sizes[2]
        target.send()
        assert target.finish().returncode == 0


def test_a_second_tracker_is_refused(server, tracker):
    with attached(server.pid):
        result = sonde("leaks", "-p", server.pid, "--duration", 1, *tracker, status=1)
        assert "another `sonde leaks` is tracking" in result.stderr
        ask(server)


def test_ebpf_is_chosen_where_the_agent_cannot_load():
    with Process("strace", "-qq", "-e", "trace=none", built("server.c")) as tracer:
        tracer.wait_for("ready")
        pid = int(Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text())
        with attached(pid) as tracking:
            ask(tracer, times=4)
            report = last_report(tracking.interrupt().stdout)
    assert (report["tracker"], planted(report, "server.c")["request"]) == ("ebpf", (4000, 4))


def test_a_fork_that_takes_the_pid_of_an_untracked_child_is_tracked():
    with Process(built("heir.c")) as parent:
        parent.wait_for("ready")
        with attached(parent.pid, "--interval", "0.1") as tracking:
            parent.send()
            assert any("heir" in planted(next_report(tracking), "heir.c") for _ in range(100))
