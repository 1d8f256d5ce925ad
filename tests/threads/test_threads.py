"""sonde stacks, and the threads that were asleep before a profile began."""

import json
import os
import signal
import socket
import time
from pathlib import Path

import pytest

from support.harness import Process, program, sonde, wait_until
from support.php import fpm_site
from support.waits import HOLDER, LOCK, MONITOR, each_jvm, waiting_jvm
from support.workload import stat_fields


def groups_of(pid, *options):
    return json.loads(sonde("stacks", "--json", "-p", pid, *options).stdout)["groups"]


def group_with(groups, **wanted):
    (group,) = [g for g in groups if any(wanted.items() <= thread.items() for thread in g["threads"])]
    return group


def functions(group):
    return [frame["function"] for frame in group["frames"]]


def switches(pid, tid):
    return [line for line in Path(f"/proc/{pid}/task/{tid}/status").read_text().splitlines() if "switches" in line]


def test_every_native_thread_is_shown_once_and_no_sleeper_is_woken():
    with Process(program("profile/waits.c", "-fno-omit-frame-pointer", name="waits-framed")) as target:
        target.wait_for("running", "stderr")
        groups = groups_of(target.pid)
        stuck = group_with(groups, name="stuck thread")
        tid = stuck["threads"][0]["tid"]
        before = switches(target.pid, tid)
        table = sonde("stacks", "-p", target.pid).stdout
        assert switches(target.pid, tid) == before
        tids = sorted(map(int, os.listdir(f"/proc/{target.pid}/task")))

        os.kill(target.pid, signal.SIGSTOP)
        wait_until(lambda: all("\tT" in Path(f"/proc/{t}/status").read_text() for t in tids))
        stopped = groups_of(target.pid)
    assert sorted(thread["tid"] for group in groups for thread in group["threads"]) == tids
    assert stuck["state"] == "sleeping" and {"stuck", "start_thread"} <= set(functions(stuck))
    assert "napper" in functions(group_with(groups, name="napper thread"))
    assert not any(group["is_cut_short"] for group in groups)
    assert table.startswith(f"{len(tids)} threads in 1 process\n") and f"/{tid}  stuck thread\n" in table
    assert {group["state"] for group in stopped} == {"stopped"}
    assert "napper" in functions(group_with(stopped, name="napper thread"))


@each_jvm
def test_java_threads_are_grouped_under_their_whole_names(how):
    with waiting_jvm(*how) as jvm:
        groups = groups_of(jvm.pid)
        assert not Path(f"/tmp/.java_pid{jvm.pid}").exists()
    pool = group_with(groups, name="pool-with-a-long-name-0")
    assert {thread["name"] for thread in pool["threads"]} == {f"pool-with-a-long-name-{i}" for i in range(12)}
    assert (pool["state"], pool["system_call"], pool["is_cut_short"]) == ("sleeping", "futex", False)
    assert functions(pool).count("Waits.idle") == 41 and functions(pool)[-1] == "java.lang.Thread.run"
    assert "Waits.holdForEver" in functions(group_with(groups, name=HOLDER))
    at_monitor = functions(group_with(groups, name="wants-the-monitor-\u00e9"))
    assert "Waits.wantStuckMonitor" in at_monitor and at_monitor[-2:] == [f"held by {HOLDER}", MONITOR]
    assert functions(group_with(groups, name="wants-the-reentrant-lock"))[-2:] == [f"held by {HOLDER}", LOCK]


def test_a_profile_gives_java_frames_to_threads_that_never_wake():
    with waiting_jvm() as jvm:
        profile = json.loads(sonde("profile", "--off-cpu", "--json", "--duration", "300ms", "-p", jvm.pid).stdout)
    idle = [s for s in profile["stacks"] if any(frame["function"] == "Waits.idle" for frame in s["frames"])]
    assert sum(stack["microseconds"] for stack in idle) == pytest.approx(12 * profile["duration_ns"] / 1000, rel=0.02)


def is_asleep(pid):
    return "nanosleep" in Path(f"/proc/{pid}/wchan").read_text()


def has_spun(pid):
    """For half a second, by which the request before is older."""
    return int(stat_fields(pid)[11]) >= 50


def test_busy_php_workers_show_their_requests():
    with fpm_site() as site, socket.socket() as asleep, socket.socket() as busy:
        site.get("/")
        began = time.monotonic()
        for client, path, is_stuck in (asleep, "/stuck/asleep?secret=1", is_asleep), (busy, "/stuck/busy", has_spun):
            client.connect(("127.0.0.1", site.port))
            client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            wait_until(lambda: any(map(is_stuck, site.workers())))
        groups = groups_of(site.master.pid)
        elapsed_ns = (time.monotonic() - began) * 1e9
        arguments = "--off-cpu", "--folded", "--uri", "/stuck/asleep", "--duration", "100ms"
        folded = sonde("profile", *arguments, "-p", site.master.pid).stdout
        for worker in site.workers():
            os.kill(worker, signal.SIGKILL)
    first, second, *rest = groups
    assert [group["threads"][0]["uri"] for group in (first, second)] == ["/stuck/asleep", "/stuck/busy"]
    assert 0.4e9 < first["threads"][0]["request_ns"] < elapsed_ns
    assert functions(first)[-4:] == ["sleep", "wait_for_payment", "{include}", "{main}"]
    assert second["state"] in ("running", "runnable") and "spin" in functions(second)
    others = [thread for group in rest for thread in group["threads"]]
    assert len(others) == 2 and not any("uri" in thread for thread in others)
    assert len(folded.splitlines()) == 1 and ";wait_for_payment;sleep;" in folded


def test_a_process_must_be_named():
    assert "-p PID" in sonde("stacks", status=2).stderr
