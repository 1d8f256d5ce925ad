"""Why Java threads wait and what they allocate, against the program's own clocks and counters."""

import json
import re
from collections import Counter

import pytest

from support.harness import SONDE, Process, sonde
from support.waits import HOLDER, LOCK, MONITOR, SOURCE, do, each_jvm, waiting_jvm


@pytest.fixture(scope="module")
def jvm():
    with waiting_jvm() as started:
        yield started


def during(jvm, jobs, *arguments):
    """The program's figure for each job, and how sonde ended."""
    with Process(SONDE, *arguments, "-p", jvm.pid) as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        figures = {job: do(jvm, job) for job in jobs}
        result = tracer.interrupt()
    assert result.returncode == 0, result.stderr
    return figures, result


def stacks_of(result, unit):
    stacks = Counter()
    for stack in json.loads(result.stdout)["stacks"]:
        stacks[tuple(frame["function"] for frame in stack["frames"])] += stack[unit]
    return stacks


def weight(stacks, *functions):
    return sum(amount for frames, amount in stacks.items() if set(functions) <= set(frames))


def rows_of(result):
    return {row["function"]: row for row in json.loads(result.stdout.splitlines()[-1])["functions"]}


def held_up(row, cause):
    """On a busy machine, part of a wait is that for a CPU after it."""
    breakdown = row["breakdown"]
    return breakdown["blocked_ns"][cause] + breakdown["waiting_for_cpu_ns"]


@each_jvm
def test_locks_are_summed_by_class_and_owner(how):
    with waiting_jvm(*how) as jvm:
        ns, result = during(jvm, ("monitor", "lock"), "profile", "--locks", "--json")
    stacks = stacks_of(result, "microseconds")
    holder = "held by holder-of-a-contended-lock"
    whole_us = json.loads(result.stdout)["duration_ns"] / 1000
    assert weight(stacks, MONITOR, holder, "Waits.takeMonitor") == pytest.approx(ns["monitor"] / 1000, rel=0.1)
    assert weight(stacks, LOCK, holder, "Waits.takeLock") == pytest.approx(ns["lock"] / 1000, rel=0.1)
    assert weight(stacks, MONITOR, f"held by {HOLDER}") == pytest.approx(whole_us, rel=0.1)
    assert weight(stacks, LOCK, f"held by {HOLDER}") == pytest.approx(whole_us, rel=0.1)
    assert weight(stacks, "Waits.idle") == weight(stacks, "Waits.holdForEver") == 0


@each_jvm
def test_allocations_are_summed_by_class(how):
    with waiting_jvm(*how) as jvm:
        allocated, result = during(jvm, ("orders", "buffers"), "profile", "--alloc", "--json")
    stacks = stacks_of(result, "bytes")
    assert weight(stacks, "Waits$Order", "Waits.makeOrders") == pytest.approx(allocated["orders"], rel=0.1)
    assert weight(stacks, "byte[]", "Waits.makeBuffers") == pytest.approx(allocated["buffers"], rel=0.1)
    assert not any("AllocTracer" in name for frames in stacks if "Waits.makeOrders" in frames for name in frames)


def test_locks_and_allocations_need_a_runtime_that_shows_them():
    with Process("sleep", "60") as native:
        assert "use --off-cpu" in sonde("profile", "--locks", "-p", native.pid, status=1).stderr
        assert "use sonde leaks" in sonde("profile", "--alloc", "-p", native.pid, status=1).stderr
    assert "choose one" in sonde("profile", "--alloc", "--locks", status=2).stderr


def test_the_breakdown_tells_locks_and_pauses_from_other_waits(jvm):
    names = "Waits.takeMonitor", "Waits.takeLock", "Waits.collect", "Waits.nap"
    ns, result = during(jvm, ("monitor", "lock", "collect", "named"), "latency", "--json", "--breakdown", *names)
    monitor, lock, collect, nap = (rows_of(result)[name] for name in names)
    assert held_up(monitor, "lock") == pytest.approx(ns["monitor"], rel=0.1)
    assert held_up(lock, "lock") == pytest.approx(ns["lock"], rel=0.1)
    assert held_up(collect, "safepoint") > 0.8 * collect["total_ns"]
    assert "futex" not in collect["breakdown"]["blocked_ns"]
    assert list(nap["breakdown"]["blocked_ns"]) == ["futex"]


@pytest.mark.parametrize("release", [21, pytest.param(25, marks=pytest.mark.long)])
def test_a_sleeping_virtual_thread_is_parked(release):
    with waiting_jvm(release) as jvm:
        _, result = during(jvm, ("virtual",), "latency", "--json", "--breakdown", "Waits.nap")
    (nap,) = rows_of(result).values()
    assert held_up(nap, "parked") > 190e6 and nap["breakdown"]["on_cpu_ns"] < 0.3 * nap["total_ns"]


def test_a_slow_call_has_its_thread_and_its_callees_their_lines(jvm):
    _, result = during(jvm, ("named",), "latency", "--stack", "--callees", "Waits.nap")
    line = next(n for n, text in enumerate(SOURCE.read_text().splitlines(), 1) if "the nap's line" in text)
    assert re.search(rf'Waits\.nap  java {jvm.pid}/\d+ "http-nio-8080-exec-17"$', result.stdout, re.M)
    tree = result.stdout.split("CALLEES")[1]
    assert f"java.lang.Thread.sleep(long)  from Waits.java:{line}\n" in tree
    assert "JVM_Sleep" in tree and "pthread_cond" not in tree


@pytest.mark.long
def test_native_callees_are_shown_when_asked_for(jvm):
    _, result = during(jvm, ("named",), "latency", "--callees", "--native", "Waits.nap")
    assert "pthread_cond" in result.stdout


def test_a_profile_has_whole_thread_names(jvm):
    _, result = during(jvm, (), "profile", "--off-cpu", "--by", "thread", "--json")
    stacks = stacks_of(result, "microseconds")
    assert all(weight(stacks, f"pool-with-a-long-name-{i}", "Waits.idle") for i in range(12))


def test_a_profile_says_when_self_time_may_be_misplaced(jvm):
    _, result = during(jvm, ("orders",), "profile", "--hz", "997")
    assert "DebugNonSafepoints" in result.stdout
    with waiting_jvm(17, "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints") as exact:
        _, result = during(exact, ("orders",), "profile", "--hz", "997")
    assert "Waits.makeOrders" in result.stdout and "DebugNonSafepoints" not in result.stdout


def test_overrides_are_named_or_timed(jvm):
    _, result = during(jvm, ("cart",), "latency", "--json", "Waits$Page.render")
    assert json.loads(result.stdout)["overrides"] == {"Waits$Page.render": ["Waits$CartPage.render"]}
    calls, result = during(jvm, ("cart", "late"), "latency", "--json", "--overrides", "Waits$Page.render")
    counted = {name: row["calls"] for name, row in rows_of(result).items()}
    assert counted == {"Waits$CartPage.render": calls["cart"], "Waits$LatePage.render": calls["late"]}
