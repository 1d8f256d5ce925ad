"""Where a heap's memory is: --holders and the copy that it searches, resident memory, and --peak."""

import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.harness import SONDE, Process, run, sonde, wait_until
from support.leak_reports import (
    TRACKERS,
    attached,
    built,
    by_mark,
    figures,
    last_report,
    load_redis,
    redis_server,
    valgrind_classes,
)

UNDISTURBED = "0 signals, no child\n"


def watch(mode, *options):
    with Process(built("held.c"), mode) as server:
        server.wait_for("ready")
        with attached(server.pid, "--holders", *options) as tracking:
            server.send()
            server.wait_for("served")
            result = tracking.interrupt()
        assert server.finish().stdout == UNDISTURBED
    return last_report(result.stdout), result.stderr


def assert_held(report):
    stacks = by_mark(report, "held.c")
    assert 97 <= stacks["lost"]["lost"]["blocks"] <= 100  # the rest by stale words
    assert all(stacks[name]["reachable"]["bytes"] == stacks[name]["bytes"] for name in ("session", "buffer", "cache"))
    assert stacks["hidden"]["lost"]["blocks"] == stacks["committed"]["lost"]["blocks"] == 0
    path = stacks["buffer"]["held_by"]
    assert path[:2] == ["held`registry", "(older blocks)"] and len(path) == 4
    assert path[2] == f"serve at held.c:{stacks['session']['frames'][0]['line']}"
    kept = {holder["path"][0]: figures(holder) for holder in report["holders"] if len(holder["path"]) == 1}
    assert kept["held`registry"] == (100 * 1016 + 56, 201) and kept["held`cache"] == (400000, 8)


@pytest.mark.parametrize("tracker", TRACKERS)
def test_a_running_process_is_searched_and_notices_nothing(tracker):
    report, notices = watch("", *TRACKERS[tracker])
    assert_held(report)
    assert "was stopped for" in notices


def test_a_process_that_exits_first_is_said_to_have_no_holders():
    with Process(built("held.c"), "") as server:
        server.wait_for("ready")
        with attached(server.pid, "--holders") as tracking:
            server.finish()
            assert "exited before it could be searched for holders" in tracking.finish().stderr


def test_a_stop_is_stated_once_and_before_the_run():
    with Process(built("held.c"), "") as server:
        server.wait_for("ready")
        notices = sonde("leaks", "-p", server.pid, "--holders", "--duration", "1ms").stderr
    stated = re.findall(r"will stop process \d+ for about .*to copy it|tracking process|was stopped for", notices)
    assert [words.split()[0] for words in stated] == ["will", "tracking", "was"]


@pytest.mark.parametrize("mode, reason", [("dontfork", "MADV_DONTFORK"), ("seccomp", "forbids clone")])
def test_without_a_safe_copy_it_takes_a_flag(mode, reason):
    with Process(built("held.c"), mode) as server:
        server.wait_for("ready")
        refusal = sonde("leaks", "-p", server.pid, "--holders", "--duration", "10ms", status=None).stderr
        assert reason in refusal and re.search(r"--allow-pause .* for about \d", refusal)
        assert server.finish().stdout == UNDISTURBED
    assert_held(watch(mode, "--allow-pause")[0])


def test_a_command_has_holders_too():
    with Process(SONDE, "leaks", "--holders", "-c", built("held.c")) as tracking:
        tracking.send()
        text = tracking.finish().stdout
    assert text.index("Lost: 20000 bytes") < text.index("400000 bytes")
    assert re.search(r"held by held`registry -> main at held.c:\d+ -> serve at \S+ -> serve at \S+\n", text)
    assert re.search(r"201  held`registry\n.* 201    -> main at .*\n.* 200      -> serve at .*\n.* 100 ", text)


@pytest.mark.long
def test_the_copy_never_runs_the_program_if_sonde_is_killed():
    with Process(built("held.c"), 200) as server:
        server.wait_for("ready")
        with attached(server.pid, "--holders") as tracking:
            tracking.popen.send_signal(signal.SIGINT)
            tracking.wait_for("was stopped", "stderr")
        (child,) = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
        wait_until(lambda: "State:\tZ" in Path(f"/proc/{child}/status").read_text())
        server.send()
        assert server.finish().stdout == "served\n0 signals, a child\n"


@pytest.mark.long
def test_a_leak_in_redis_is_told_from_its_data(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", str(built("seep.c", "-shared", "-fPIC")))
    with redis_server(tmp_path) as (server, socket):
        monkeypatch.delenv("LD_PRELOAD")
        with attached(server.pid, "--holders") as tracking:
            load_redis(socket, 30000, "set")
            load = ("redis-benchmark", "-s", socket, "-l", "-r", 20000, "-d", 100, "-c", 2, "-t", "set")
            with Process(*load, stdout=subprocess.DEVNULL):
                report = last_report(tracking.interrupt().stdout)
        assert run("redis-cli", "-s", socket, "ping").stdout == "PONG\n"
    leak = by_mark(report, "seep.c")["seeping"]
    assert report["lost"] == leak["lost"] and leak["lost"]["blocks"] > leak["reachable"]["blocks"]
    assert report["holders"][0]["path"][0].endswith("`server")
    assert report["holders"][0]["bytes"] > 0.8 * (report["bytes"] - leak["bytes"]) > 1e6


def test_older_blocks_are_classed_as_valgrind_does():
    with Process(built("older.cc")) as server:
        server.wait_for("ready")
        report = last_report(sonde("leaks", "-p", server.pid, "--holders", "--json", "--duration", "1ms").stdout)
    older = report["older"]
    # At high addresses, where small numbers are not taken for pointers.
    theirs = valgrind_classes("--aspace-minaddr=0x200000000", built("older.cc"), "exit")
    lost_bytes, lost_blocks = theirs["lost"]
    assert figures(older["lost"]) == (lost_bytes + 4096, lost_blocks)  # a mapping is whole pages
    assert figures(older["indirectly_lost"]) == theirs["indirectly_lost"] == (130 * 56, 130)
    assert older["possibly_lost"]["blocks"] == theirs["possibly_lost"][1]
    groups = {group["name"]: group for group in older["groups"]}
    assert figures(groups["shop::Cart"]["reachable"]) == (50 * 72, 50)
    assert groups["shop::Cart"]["held_by"] == ["older`carts", "shop::Cart"]
    assert figures(groups["88 bytes"]["lost"]) == (320 * 88, 320)
    assert not {"24 bytes", "104 bytes", "504 bytes"} & groups.keys()  # all of them were freed
    assert groups["1.00 MiB to 2.00 MiB"]["reachable"]["blocks"] == 2
    assert (older["unread_allocator"], older["unread_bytes"], report["bytes"]) == (None, 0, 0)


def test_with_sampling_the_holders_still_count_every_block():
    report = watch("", "--sample-bytes", "4k")[0]
    kept = {holder["path"][0]: figures(holder) for holder in report["holders"] if len(holder["path"]) == 1}
    assert kept["held`registry"][1] == 201 and 100 * 1016 < kept["held`registry"][0] <= 100 * 1024 + 56
    assert by_mark(report, "held.c")["buffer"]["held_by"][0] == "held`registry"


def test_a_held_leak_in_redis_ranks_above_a_full_cache_that_turns_over(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", str(built("seep.c", "-shared", "-fPIC", "-DKEEPS")))
    with redis_server(tmp_path) as (server, socket):
        monkeypatch.delenv("LD_PRELOAD")

        def churn(count):
            """Values of 16 KB, of which the cache has room for about 600."""
            shape = ("-c", 2, "-P", 4, "-r", 10**9, "-d", 16000)
            run("redis-benchmark", "-q", "-s", socket, "-n", count, "-t", "set", *shape)

        run("redis-cli", "-s", socket, "config", "set", "maxmemory", "12mb", "maxmemory-policy", "allkeys-lru")
        churn(1000)
        with Process(SONDE, "leaks", "-p", server.pid, "--holders") as tracking:
            tracking.wait_for("tracking process", "stderr")
            for _ in range(8):
                churn(3000)
                time.sleep(0.25)
            text = tracking.interrupt().stdout
        evicted = re.search(r"evicted_keys:(\d+)", run("redis-cli", "-s", socket, "info").stdout)
    assert int(evicted[1]) > 20000
    first, *others = re.findall(r"^  (\d+) bytes .*oldest (.*)\n    held by (.*)\n +(.*)", text, re.M)
    assert "growing" in first[1] and re.fullmatch(r"seep\S*`backlog -> seep at seep.c:13", first[2]), text
    assert first[3].endswith("seep.c:13")
    assert any(int(size) > int(first[0]) / 2 and "steady" in age and "`server" in path for size, age, path, _ in others)
    assert "Not counted: the blocks of libjemalloc" in text


def test_resident_memory_is_accounted_for():
    with Process(built("held.c"), 8) as server:
        server.wait_for("ready")
        with attached(server.pid) as tracking:
            server.send()
            server.wait_for("served")
            report = last_report(tracking.interrupt().stdout)
        anonymous = int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) << 10
    resident = report["resident"]
    assert resident["bytes"] - resident["files"] == anonymous
    assert 8 << 20 < resident["older"] < 9 << 20
    assert resident["tracked"] + resident["not_resident"] == report["bytes"] + report["runtime"]["bytes"]
    assert sum(resident[part] for part in ("tracked", "older", "files", "rest")) == resident["bytes"]


@pytest.mark.parametrize("seed, tracker", enumerate(TRACKERS, 1))
def test_the_peak_is_what_the_program_itself_counts(seed, tracker):
    result = sonde("leaks", "--json", "--peak", *TRACKERS[tracker], "-c", f"{built('peak.c')} {seed}")
    stacks = by_mark(last_report(result.stdout), "peak.c")
    assert f"{stacks['zeroed']['bytes']} {stacks['resized']['bytes']}\n" == result.stderr


def test_no_copy_is_made_near_a_memory_limit():
    """The cgroup's files are a mock, in a mount namespace of sonde's own."""
    limit = "mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && echo 30000000 > memory.max"
    script = f'{limit} && echo 20000000 > memory.current && exec "$@"'
    with Process(built("held.c"), 8) as server:
        server.wait_for("ready")
        words = (SONDE, "leaks", "--holders", "-p", server.pid, "--duration", "10ms")
        refusal = run("unshare", "-m", "sh", "-c", script, "sh", *words, status=1).stderr
    assert "over half of the 9.54 MiB" in refusal and "--allow-pause" in refusal
