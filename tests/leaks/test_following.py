"""`sonde leaks` stays with a program through wrappers, execs, daemon() and reloads."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from support.harness import SONDE, Process, run, wait_until
from support.leak_reports import TRACKERS, attached, built, by_mark, figures, last_report, planted
from support.php import fpm_site

either_tracker = pytest.mark.parametrize("tracker", TRACKERS.values(), ids=TRACKERS.keys())
CHANGES = ["daemon", "thread-exec", "main-exit"]


def lives():
    return built("lives.c")


@pytest.fixture(scope="module", name="lives_alone")
def lives_alone_fixture(tmp_path_factory):
    """With its own libc: a tracer that leaves the shared one as a first thread exits takes all probes along."""
    folder = tmp_path_factory.mktemp("libc")
    *_, loader = (shutil.copy(path, folder) for path in re.findall(r"/\S+", run("ldd", lives()).stdout))
    return built("lives.c", f"-Wl,-rpath,{folder},--dynamic-linker,{loader}")


def maps_of(pid):
    return Path(f"/proc/{pid}/maps").read_text()


def ask(target, line=""):
    """The pid that answers."""
    target.send(line)
    return int(target.wait_for("ready").split()[1])


def lost_after(command, lines, *arguments):
    with Process(SONDE, "leaks", "--json", *arguments, "-c", command) as tracking:
        tracking.send("\n".join([*lines, "", "", "", "quit"]))
        result = tracking.finish()
    assert result.returncode == 0, result.stderr
    report = last_report(result.stdout)
    assert not any(report["drops"].values()), result.stderr
    request = by_mark(report, "lives.c")["request"]
    assert request["bytes"] == request["lost"]["bytes"] + request["reachable"]["bytes"]
    return figures(request)


@either_tracker
@pytest.mark.parametrize("wrapper", ["env", "loader", "script"])
def test_a_command_behind_a_wrapper(wrapper, tracker, tmp_path):
    script = tmp_path / "start"
    script.write_text(f'#!/bin/sh\ncd "$(dirname "$0")" && exec nice {lives()}\n')
    script.chmod(0o755)
    loader = run("ldd", lives()).stdout.splitlines()[-1].split()[0]
    commands = {"env": f"env A=1 {lives()}", "loader": f"{loader} {lives()}", "script": script}
    assert lost_after(commands[wrapper], [], *tracker) == (3000, 3)


@either_tracker
@pytest.mark.parametrize("changes", [*CHANGES, "main-exit daemon", "main-exit thread-exec"])
def test_a_command_that_changes(changes, tracker, lives_alone):
    assert lost_after(lives_alone, changes.split(), *tracker) == (3000, 3)


def test_an_exit_that_races_with_the_main_threads_is_scanned():
    for _ in range(12):
        assert lost_after(lives(), ["main-exit"]) == (3000, 3)


@either_tracker
@pytest.mark.parametrize("change", CHANGES)
def test_a_process_that_changes(change, tracker, lives_alone):
    with Process(lives_alone) as target:
        target.wait_for("ready")
        with attached(target.pid, "--interval", "0.1", *tracker) as tracking:
            pid = ask(target, change)

            def is_seen():
                ask(target)
                return planted(json.loads(tracking.read_line()), "lives.c")

            wait_until(is_seen, 20)
            report = last_report(tracking.interrupt().stdout)
        assert by_mark(report, "lives.c")["request"]["pids"] == [pid]
        assert ask(target) == pid


@either_tracker
def test_a_process_whose_main_thread_has_exited(tracker):
    with Process(lives()) as target:
        target.wait_for("ready")
        ask(target, "main-exit")
        wait_until(lambda: "zombie" in Path(f"/proc/{target.pid}/status").read_text())
        with attached(target.pid, *tracker) as tracking:
            for _ in range(4):
                ask(target)
            report = last_report(tracking.interrupt().stdout)
        ask(target)
    assert planted(report, "lives.c") == {"request": (4000, 4)}


def test_a_masters_workers_before_and_after_a_reload():
    with fpm_site() as site, attached(site.master.pid) as tracking:
        first_workers = set(site.workers())
        assert all("heap-channel" in maps_of(pid) for pid in first_workers)
        os.kill(site.master.pid, signal.SIGUSR2)
        wait_until(lambda: len(set(site.workers()) - first_workers) == 3)
        wait_until(lambda: all("heap-channel" in maps_of(pid) for pid in site.workers()), 20)
        site.load(6, "/slow")
        assert not any(last_report(tracking.interrupt().stdout)["drops"].values())
        site.load(6, "/slow")


def test_the_agent_needs_no_bpf():
    without_bpf = ("setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin", SONDE, "leaks", "--json")
    command = built("forks.c")
    assert "privileges" in run(*without_bpf, "--no-agent", "-c", command, status=1).stderr
    stacks = by_mark(last_report(run(*without_bpf, "-c", command).stdout), "forks.c")
    assert [stacks[name]["lost"]["bytes"] for name in ("parent", "child", "spawned")] == [100, 200, 400]

    with Process(lives()) as target:
        target.wait_for("ready")
        with Process(*without_bpf, "-p", target.pid) as tracking:
            tracking.wait_for("tracking process", "stderr")
            ask(target)
            report = last_report(tracking.interrupt().stdout)
    assert planted(report, "lives.c") == {"request": (1000, 1)}


def test_a_file_keeps_the_report_of_every_interval(tmp_path):
    path = tmp_path / "reports"
    path.write_text("from an earlier run\n")
    with Process(lives()) as target:
        target.wait_for("ready")
        with attached(target.pid, "--interval", "0.05", "-o", path) as tracking:
            wait_until(lambda: path.read_text().count("\n") >= 3)
            tracking.interrupt()
    finals = [json.loads(line)["final"] for line in path.read_text().splitlines()]
    assert finals == [False] * (len(finals) - 1) + [True]


def test_a_run_that_fails_still_ends_with_its_report(tmp_path):
    folder = tmp_path / "pages"
    folder.mkdir()
    with Process(lives()) as target:
        target.wait_for("ready")
        with attached(target.pid, "--interval", "0.1", "--flamegraph", folder / "page") as tracking:
            ask(target)
            folder.rename(tmp_path / "elsewhere")
            result = tracking.finish()
    assert result.returncode == 1 and "page" in result.stderr
    assert planted(last_report(result.stdout), "lives.c") == {"request": (1000, 1)}
