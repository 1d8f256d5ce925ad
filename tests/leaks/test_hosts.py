"""The heap agent assumes nothing of its host: not its filters, tables, limits or unwinder."""

import re
import shutil
from pathlib import Path

import pytest
from support.harness import Process, run, sonde, wait_until
from support.leak_reports import (
    TRACKERS,
    attached,
    built,
    by_mark,
    figures,
    last_report,
    planted,
    report_of,
)

either_tracker = pytest.mark.parametrize("tracker", TRACKERS.values(), ids=TRACKERS.keys())


def library():
    return built("caller.c", "-shared", "-fPIC", name="libcaller.so")


def functions(stack):
    return [frame["function"] for frame in stack["frames"]]


def status_kib(pid, name):
    return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@either_tracker
@pytest.mark.parametrize("steps", ["strict allocate", "filter allocate fork {library}"])
def test_a_filter_that_comes_later_costs_no_frame(steps, tracker):
    report = report_of(f"{built('sandbox.c')} {steps.format(library=library())}", *tracker)
    stacks = by_mark(report, "sandbox.c")
    assert functions(stacks["deep"]).count("descend") == 21 and not stacks["deep"]["cut_short"]
    assert "fork" not in steps or figures(stacks["child"]) == (55, 1)


@pytest.mark.parametrize("sampling", [(), ("--sample",)])
def test_a_filter_that_comes_after_kill_9(sampling):
    steps = ("pause", "allocate", "pause", "filter", "allocate", "fork", library())
    with Process(built("sandbox.c"), *steps) as target:
        target.wait_for("paused")
        with attached(target.pid, *sampling) as tracking:
            maps = Path(f"/proc/{target.pid}/maps").read_text()
            addresses = re.search(r"(\S+) .*heap-channel", maps)[1]
            channel = Path(f"/proc/{target.pid}/map_files/{addresses}")
            target.send()
            target.wait_for("paused")
            assert channel.stat().st_blocks > 0
            tracking.popen.kill()
            wait_until(lambda: channel.stat().st_blocks == 0)
        target.send()
        assert target.finish().returncode == 0


def test_sonde_leaves_a_process_that_has_filtered_since():
    with Process(built("sandbox.c"), "pause", "filter", "allocate", "pause", "allocate") as target:
        target.wait_for("paused")
        with attached(target.pid) as tracking:
            target.send()
            target.wait_for("paused")
            report = last_report(tracking.interrupt().stdout)
        target.send()
        assert target.finish().returncode == 0
    assert planted(report, "sandbox.c") == {"deep": (77, 1)}


def test_wrong_tables_and_frame_pointers_under_a_guard_page():
    report = report_of(f"{built('hostile.c')} frames")
    assert figures(report) == (6 * 300 + 128 * 1024, 12 + 1)  # with the stack itself


@pytest.mark.parametrize("fate", ["protected", "unmapped", "truncated"])
def test_tables_that_have_gone(fate, tmp_path):
    copy = shutil.copy(library(), tmp_path)
    report = report_of(f"{built('hostile.c')} {fate} {copy}")
    assert (400, 1) in map(figures, report["stacks"])


@either_tracker
def test_code_that_is_mapped_twice(tracker):
    with Process(built("hostile.c"), "twice", library()) as target:
        target.wait_for("paused")
        with attached(target.pid, *tracker) as tracking:
            target.send()
            assert target.finish().returncode == 0
            report = last_report(tracking.finish().stdout)
    [stack] = report["stacks"]
    assert report["tracker"] == ("ebpf" if tracker else "agent")
    assert functions(stack)[:3] == ["call", "use_library", "main"]


def test_the_agent_takes_little_of_a_stack():
    command = f"{built('hostile.c', '-Wl,-z,now')} stack"
    alone = int(run(*command.split()).stdout)
    traced = int(sonde("leaks", "-c", command).stdout.split()[0])
    assert alone < traced < alone + 1536


@pytest.mark.parametrize("limit", ["addresses", "data"])
def test_a_tight_limit_is_left_to_the_process(limit):
    with Process(built("hostile.c"), limit) as target:
        target.wait_for("paused")
        with attached(target.pid) as tracking:
            target.send()
            assert target.finish().returncode == 0
            report = last_report(tracking.finish().stdout)
    assert (report["tracker"], planted(report, "hostile.c")["large"][1]) == ("ebpf", 1)


def test_the_agent_takes_no_more_addresses_than_the_manual_says():
    assert report_of(f"{built('hostile.c')} late-limit")["tracker"] == "agent"


def test_nothing_of_the_agents_stays_locked():
    with Process(built("hostile.c"), "locked") as target:
        target.wait_for("paused")
        with attached(target.pid) as tracking:
            during = status_kib(target.pid, "VmLck")
            tracking.interrupt()
        assert max(during, status_kib(target.pid, "VmLck")) < 256


UNWINDERS = {
    "libgcc": (),
    "static-libgcc": ("-static-libgcc", "-static-libstdc++", "-Wl,--exclude-libs,libgcc_eh.a"),
    "llvm": ("-l:libunwind.so.1",),
    "libc++abi": ("-l:libc++abi.so.1", "-l:libunwind.so.1"),
    "nongnu": ("-l:libunwind.so.8",),
}


@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
@pytest.mark.parametrize("unwinder", UNWINDERS)
def test_exceptions_pass_with_any_unwinder(unwinder, allocator):
    path = built("throws.cc", "-Wl,--no-as-needed", *UNWINDERS[unwinder], f"-l:{allocator}")
    # glibc cancels with libgcc_s, which can't be mixed with another unwinder.
    command = f"{path} cancel" if unwinder == "libgcc" else str(path)
    result = sonde("leaks", "--json", "--alloc", "pool_take", "-c", command)
    assert run(*command.split()).stderr.splitlines()[-1] in result.stderr
    found = planted(last_report(result.stdout), "throws.cc")
    assert (found["new"], found["pool"]) == ((123, 1), (45, 1))


def test_a_static_program_is_thrown_through():
    command = f"{built('throws.cc', '-static')} cancel"
    assert "4 cleanups" in sonde("leaks", "--alloc", "pool_take", "-c", command).stderr


NODE_SCRIPT = """
console.log("ready");
process.stdin.on("data", () => process.exit(0));
setInterval(() => JSON.parse(JSON.stringify(Array(200).fill(Buffer.alloc(9000).length))), 1);
"""


@pytest.mark.parametrize("attaches", [2, pytest.param(24, marks=pytest.mark.long)])
def test_node_which_maps_its_builtins_twice(attaches):
    for _ in range(attaches):
        with Process("node", "-e", NODE_SCRIPT) as node:
            node.wait_for("ready")
            report = last_report(sonde("leaks", "--json", "-p", node.pid, "--duration", 0.3).stdout)
            node.send()
            assert (node.finish().returncode, report["tracker"]) == (0, "agent")
            assert any("main" in functions(stack) or "node::Start" in str(functions(stack))
                       for stack in report["stacks"])
