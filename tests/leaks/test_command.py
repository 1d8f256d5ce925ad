"""What `sonde leaks -c` finds, with each tracker."""

import os
import shutil
import signal
import tempfile

import pytest
from support.harness import SONDE, Process, sonde
from support.leak_reports import (
    TRACKERS,
    built,
    by_mark,
    classes,
    figures,
    planted,
    report_of,
    valgrind_classes,
)

FUNCTIONS = {
    "malloc": (1000, 10),
    "calloc": (210, 1),
    "inlined": (77, 1),
    "aligned_alloc": (320, 1),
    "memalign": (384, 1),
    "posix_memalign": (500, 1),
    "realloc_null": (600, 1),
    "realloc": (70000, 1),
    "reallocarray": (800, 1),
    "failed_realloc": (900, 1),
    "large": (1 << 20, 1),
}
OPERATORS = {
    "new": (40, 1),
    "array": (100, 1),
    "nothrow": (333, 1),
    "aligned": (256, 1),
    "aligned_array": (768, 1),
}
ALLOCATORS = {
    "glibc": (),
    "static": ("-static",),
    "jemalloc": ("-Wl,--no-as-needed", "-l:libjemalloc.so.2"),
    "tcmalloc": ("-Wl,--no-as-needed", "-l:libtcmalloc_minimal.so.4"),
    "mimalloc": ("-Wl,--no-as-needed", "-l:libmimalloc.so.2"),
}
PAGE = 4096


@pytest.fixture(params=TRACKERS)
def tracker(request):
    return TRACKERS[request.param]


def total(sites):
    return tuple(map(sum, zip(*sites.values())))


@pytest.mark.parametrize(
    "source, arguments, status",
    [
        ("functions.c", "", 0),
        ("operators.cc", "", 0),
        ("interior.cc", "", 0),
        ("reach.c", "", 3),
        ("reach.c", "thread", 3),
    ],
)
def test_every_class_equals_valgrinds(source, arguments, status):
    expected = valgrind_classes(built(source), *arguments.split())
    if arguments:  # valgrind counts glibc's table for the running thread, which sonde sets apart
        expected["possibly_lost"] = (300, 1)
    for name, options in TRACKERS.items():
        report = report_of(f"{built(source)} {arguments}", *options, status=status)
        assert (report["tracker"], classes(report)) == (name, expected)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_c_functions(tracker, allocator):
    report = report_of(built("functions.c", *ALLOCATORS[allocator]), *tracker)
    assert planted(report, "functions.c") == FUNCTIONS
    assert figures(report) == total(FUNCTIONS)
    assert figures(report["reachable"]) == figures(report["possibly_lost"]) == (0, 0)
    assert {stack["frames"][-1]["function"] for stack in report["stacks"]} == {"_start"}
    assert not any(report["drops"].values())


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_musl(tracker, flags):
    report = report_of(built("functions.c", *flags, compiler="musl-gcc"), *tracker)
    assert planted(report, "functions.c") == FUNCTIONS
    assert figures(report["lost"]) == figures(report) == total(FUNCTIONS)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_operators_and_an_exception_from_one(tracker, allocator):
    program = built("operators.cc", *ALLOCATORS[allocator])
    throws = {} if allocator == "mimalloc" else {"THROW": "1"}  # Debian's aborts instead
    report = report_of(program, *tracker, env=os.environ | throws)
    assert planted(report, "operators.cc") == OPERATORS
    assert figures(report["lost"]) == figures(report) == total(OPERATORS)


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc", "mimalloc"])
def test_an_allocators_own_entry_points(tracker, allocator):
    program = built("extensions.c", f"-D{allocator.upper()}", *ALLOCATORS[allocator])
    report = report_of(program, *tracker)
    expected = {"plain": (100, 1), "aligned": (640, 1), "resized": (70000, 1)}
    assert planted(report, "extensions.c") == {f"{allocator}_{k}": v for k, v in expected.items()}
    assert figures(report["lost"]) == figures(report) == total(expected)


@pytest.mark.parametrize("allocator, function", [("jemalloc", "xallocx"), ("mimalloc", "mi_heap")])
def test_functions_that_are_not_seen_are_pointed_out(tracker, allocator, function):
    flags = (f"-D{allocator.upper()}", *ALLOCATORS[allocator])
    assert function not in report_of(built("extensions.c", *flags), *tracker)["drops"]
    assert report_of(built("extensions.c", "-DUNSEEN", *flags), *tracker)["drops"][function] == 1


def test_a_programs_own_operators_are_pointed_out():
    program = built("own_new.cc")
    advice = sonde("leaks", "-c", program).stderr.split("for its blocks, add ")[1].split()
    assert planted(report_of(program, *advice), "own_new.cc") == {"own": (8, 1)}


def test_allocations_on_one_line_are_told_apart():
    assert [figures(stack) for stack in report_of(built("one_line.c"))["stacks"]] == [(400, 4), (28, 4)]


@pytest.mark.parametrize("flags", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_stacks_that_differ_only_far_out_are_told_apart(flags):
    report = report_of(built("lookalikes.c", flags))
    found = {stack["frames"][3]["function"]: figures(stack) for stack in report["stacks"]}
    assert found == {"left": (11 * 300, 300), "right": (22 * 600, 600)}


def test_inlined_frames_are_shown(tracker):
    stack = by_mark(report_of(built("functions.c"), *tracker), "functions.c")["inlined"]
    shown = [(frame["function"], frame["inlined"]) for frame in stack["frames"][:3]]
    assert shown == [("inlined", True), ("plain", False), ("main", False)]


def test_mappings(tracker):
    report = report_of(built("mappings.c"), *tracker)
    assert planted(report, "mappings.c") == {
        "holed": (5 * PAGE, 3),
        "fixed": (PAGE, 1),
        "remapped": (20 * PAGE, 1),
        "rest": (42 * PAGE, 1),
        "committed": (8 * PAGE, 1),
    }
    assert figures(report["reachable"]) == (70 * PAGE, 3)
    assert figures(report["lost"]) == (6 * PAGE, 4)


def test_a_pool_with_stack_arguments_that_throws(tracker):
    report = report_of(built("pool.cc"), "--alloc", "pool_get:2", "--free", "pool_put:2", *tracker)
    assert planted(report, "pool.cc") == {"pool": (20 * 48, 20), "after_throw": (19, 1)}
    assert report["blocks"] == 21


def test_fork_and_exec(tracker):
    report = report_of(built("forks.c"), *tracker)
    stacks = by_mark(report, "forks.c")
    assert {name: figures(stack["lost"]) for name, stack in stacks.items()} == {
        "parent": (100, 1),
        "child": (200, 1),
        "held_by_inherited": (0, 0),
        "executed": (300, 1),
        "spawned": (400, 1),
    }
    assert report["bytes"] == 1055
    assert len(report["processes"]) == 4


def test_children_of_a_shell(tracker):
    program = built("operators.cc")
    report = report_of(f"sh -c '{program}; {program}; exit 7'", *tracker, status=7)
    twice = {name: (2 * size, 2 * count) for name, (size, count) in OPERATORS.items()}
    assert planted(report, "operators.cc") == twice


def test_libraries_that_take_each_others_place(tracker):
    first, second = (built("plugin.c", "-shared", "-fPIC", name=name) for name in ("a.so", "b.so"))
    report = report_of(f"{built('opener.c')} {first} {second}", "--alloc", "plugin_get", *tracker)
    tops = [(stack["frames"][0]["module"], stack["bytes"]) for stack in report["stacks"]]
    assert {top for top in tops if top[0] in ("a.so", "b.so")} == {
        (module, size) for module in ("a.so", "b.so") for size in (123, 456, 32)
    }
    assert not any(stack["cut_short"] for stack in report["stacks"])


@pytest.mark.parametrize("name, pairs", [("agent", 20000), ("ebpf", 300)])
def test_30_threads_that_pair_new_and_delete_leave_nothing(name, pairs):
    program = built("threads.cc")
    report = report_of(f"{program} {pairs}", "--error-exitcode", 9, *TRACKERS[name])
    assert (figures(report), report["stacks"]) == ((0, 0), [])
    assert not any(report["drops"].values())


def test_a_command_that_a_signal_ends_is_scanned(tracker):
    program = built("reach.c", "-Wl,-z,now")  # lazy binding spills stale vector registers
    report = report_of(f"{program} crash", *tracker, status=128 + 15)
    assert figures(report["indirectly_lost"]) == (6 * 48, 6)
    assert figures(report["reachable"]) == (4 * 48 + 222 + 444, 6)


def test_a_program_without_symbols_for_its_allocator_is_refused():
    result = sonde("leaks", "-c", built("functions.c", "-static", "-s"), status=1)
    assert "has no malloc that can be found" in result.stderr
    assert result.stdout == ""


def test_stacks_through_libc_signals_and_large_frames(tracker):
    report = report_of(built("places.c"), *tracker)
    functions = {s["bytes"]: [frame["function"] for frame in s["frames"]] for s in report["stacks"]}
    assert functions[22][:2] == ["strdup", "main"]
    assert functions[33][:2] == ["with_growing_frame", "main"]
    assert functions[signal.SIGUSR1][0] == "on_signal" and "main" in functions[signal.SIGUSR1]
    assert {names[-1] for names in functions.values()} == {"_start"}


def test_the_caller_of_musls_strdup_is_found():
    report = report_of(built("places.c", compiler="musl-gcc"))
    stack = next(stack for stack in report["stacks"] if stack["bytes"] == 22)
    assert [frame["function"] for frame in stack["frames"][:2]] == ["strdup", "main"]


def test_a_command_in_its_own_pid_namespace_as_another_user(tracker):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        program = shutil.copy(built("forks.c"), folder)
        command = f"unshare -pf setpriv --reuid 65534 --regid 65534 --clear-groups {program}"
        found = planted(report_of(command, *tracker), "forks.c")
    assert (found["parent"], found["child"], found["spawned"]) == ((100, 1), (200, 1), (400, 1))


@pytest.mark.parametrize("prepare, wait", [
    ("signal(SIGINT, save)", "while True: time.sleep(0.01)"),
    ("pthread_sigmask(SIG_BLOCK, [SIGINT])", "save(sigwait([SIGINT]))"),
], ids=["handler", "sigwait"])
def test_ctrl_c_lets_the_command_finish(prepare, wait):
    # A shell's trap would wait for ever on a signal that comes just before its read.
    script = f"""import sys, time
from signal import *
save = lambda *_: (time.sleep(0.3), print("saved"), sys.exit())
{prepare}
print(flush=True)
{wait}"""
    with Process(SONDE, "leaks", "-c", f"/usr/bin/python3 -S -c '{script}'") as tracking:
        tracking.read_line()
        os.killpg(tracking.pid, signal.SIGINT)
        assert tracking.read_line() == "saved"
        assert tracking.finish().stdout.startswith("Outstanding after")


def test_the_command_runs_on_after_kill_9(tracker):
    with Process(SONDE, "leaks", *tracker, "-c", f"{built('server.c')} busy") as tracking:
        tracking.wait_for("ready")
        tracking.popen.kill()
        for line in ("", "fork", "", "exec", ""):
            tracking.send(line)
            tracking.wait_for("ready")


def test_a_child_that_cannot_be_tracked_is_counted():
    result = sonde("leaks", "-c", f"sh -c '{built('functions.c', '-static', '-s')}; true'")
    assert "is not tracked" in result.stderr
    assert "Incomplete: 1 processes could not be tracked" in result.stdout


def test_an_arena_that_free_maps_is_not_the_programs(tracker):
    report = report_of(built("first_free.c"), *tracker)
    assert figures(report) == figures(report["lost"]) == (200, 1)
