"""Large heaps, sampling, and real programs."""

import json
import os
import re
import statistics
from pathlib import Path

import pytest
from support.harness import PROGRAMS, Process, wait_until
from support.leak_reports import (
    TRACKERS,
    attached,
    built,
    by_mark,
    figures,
    last_report,
    load_redis,
    redis_server,
    report_of,
)


def assert_whole(report, function):
    assert not any(report["drops"].values())
    assert len(report["stacks"]) > 3
    assert not [stack["frames"] for stack in report["stacks"] if stack["cut_short"]]
    assert any(frame["function"] == function for s in report["stacks"] for frame in s["frames"])


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "blocks, stacks, tracker",
    [
        (500_000, 5_000, "agent"),
        pytest.param(10_000_000, 100_000, "agent", marks=pytest.mark.long),
        pytest.param(10_000_000, 100_000, "ebpf", marks=pytest.mark.long),
    ],
)
def test_many_blocks_and_stacks(blocks, stacks, tracker):
    command = f"{built('many.c')} {blocks} {stacks} 24"
    report = report_of(command, *TRACKERS[tracker], timeout_s=900)
    assert figures(report) == figures(report["reachable"]) == (24 * blocks, blocks)
    named = [stack["blocks"] for stack in report["stacks"] if stack["frames"]]
    assert (len(named), max(named)) == (stacks, blocks // stacks)
    # A flood of new stacks can fill the ring in which the eBPF walker sends their frames.
    assert blocks - sum(named) == report["drops"]["stacks"]
    assert tracker == "ebpf" or sum(named) == blocks


def status_bytes(pid, *names):
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(int(status.split(f"{name}:")[1].split()[0]) * 1024 for name in names)


@pytest.mark.parametrize("reports", [6, pytest.param(120, marks=pytest.mark.long)])
def test_sondes_memory_is_flat_on_a_steady_target(reports):
    """Apart from the ring, whose size is fixed: how much of it is in use shows only sonde's longest wait for a CPU."""
    with Process(built("churn.c"), 10**10) as target:
        wait_until(lambda: "[heap]" in Path(f"/proc/{target.pid}/maps").read_text())
        with attached(target.pid, "--interval", "0.25") as tracking:
            used = []
            for _ in range(reports):
                report = json.loads(tracking.read_line())
                assert report["blocks"] < 2 * 4096
                used.append(status_bytes(tracking.pid, "RssAnon", "RssFile"))
    # On a busy machine frees are dropped, and the first of them bring in two bitmaps of 2 MiB.
    assert used[-1] - used[1] < (5 if any(report["drops"].values()) else 1) << 20


@pytest.mark.parametrize("child", ["fork", "exec"])
def test_sondes_memory_is_flat_as_children_come_and_go(child):
    with Process(built("spawner.c"), child) as target:
        target.wait_for("ready")
        with attached(target.pid, "--interval", "0.1") as tracking:
            used = []
            for _ in range(12):
                target.send()
                target.wait_for("ready")
                while json.loads(tracking.read_line())["blocks"] != 25:
                    pass
                used.append(status_bytes(tracking.pid, "RssAnon"))
                target.send()
                target.wait_for("ready")
                while json.loads(tracking.read_line())["blocks"] != 0:
                    pass
    assert max(used[4:]) - used[3] < 512 << 10


def test_a_stack_that_every_child_has_is_kept_once():
    """Each child's copy would take 1.6 kB. The mapping that holds them is the only one of its size."""
    with Process(built("forker.c")) as target:
        target.wait_for("ready")
        with attached(target.pid, "--interval", "0.1") as tracking:
            target.send()
            target.wait_for("ready")
            for _ in range(3):
                tracking.read_line()
            maps = Path(f"/proc/{tracking.pid}/smaps").read_text()
    (kept_kib,) = re.findall(r"Size: +13\d{4} kB\n(?:.*\n){2}Rss: +(\d+)", maps)
    assert 0 < int(kept_kib) < 200


@pytest.mark.parametrize("size", [24, 5000, 40000])
def test_sampling_has_no_bias(size):
    """Each run takes over 2000 samples, so the mean of four is within 1.1% at one deviation."""
    total = 40_000_000
    blocks = total // size
    command = f"{built('many.c')} {blocks} 1 {size}"
    reports = [report_of(command, "--sample-bytes", "16k") for _ in range(4)]
    assert statistics.mean(r["bytes"] for r in reports) == pytest.approx(total, rel=0.055)
    assert statistics.mean(r["blocks"] for r in reports) == pytest.approx(blocks, rel=0.055)
    assert len({r["bytes"] for r in reports}) > 1
    assert all(r["lost"]["bytes"] == 0 for r in reports)


@pytest.mark.parametrize("flags", [(), ("-l:libjemalloc.so.2",)], ids=["glibc", "jemalloc"])
def test_sampling_sees_every_free_of_a_sampled_block(flags):
    report = report_of(f"{built('threads.cc', *flags)} 20000", "--sample-bytes", "1k")
    assert report["stacks"] == []


def test_python():
    script = "import json; json.kept = [bytearray(5000) for _ in range(100)]; import os; os._exit(0)"
    report = report_of(f"/usr/bin/python3 -c '{script}'")
    assert_whole(report, "Py_BytesMain")
    assert (500100, 100) in map(figures, report["stacks"])


def test_php():
    command = f"/usr/bin/php {PROGRAMS}/leaks/requests.php 3"
    report = report_of(command, "--show-runtime", env=os.environ | {"USE_ZEND_ALLOC": "0"})
    assert_whole(report, "php_module_startup")


@pytest.mark.parametrize("tracker, requests", [("agent", 50000), ("ebpf", 2000)])
def test_redis_under_load(tmp_path, tracker, requests):
    with redis_server(tmp_path) as (server, socket):
        with attached(server.pid, *TRACKERS[tracker]) as tracking:
            load_redis(socket, requests, "set,get,lpush")
            report = last_report(tracking.interrupt().stdout)
        load_redis(socket, 1000, "get")
    assert_whole(report, "setGenericCommand")
    assert report["bytes"] > 100 * requests


@pytest.mark.parametrize("tracker", TRACKERS)
def test_the_php_line_behind_a_growing_heap(tracker):
    with Process("/usr/bin/php", PROGRAMS / "leaks/hoard.php") as php:
        php.wait_for("ready")
        with attached(php.pid, "--heap", "native", *TRACKERS[tracker]) as tracking:
            php.send()
            php.wait_for("done")
            report = last_report(tracking.interrupt().stdout)
    largest = report["stacks"][0]
    in_php = [frame for frame in largest["frames"] if (frame["file"] or "").endswith(".php")]
    assert in_php[0]["function"] == "remember"
    assert "hoard" in by_mark({"stacks": [{"frames": in_php}]}, "hoard.php")
    assert largest["bytes"] == pytest.approx(2000 * 21000, rel=0.25)
