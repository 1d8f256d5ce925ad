"""--slower-than, where an agent counts the fast calls and leaves only the slow ones to probes."""

import json
import re

import pytest
from support.harness import PROGRAMS, SONDE, Process, program
from support.jvm import DEBIAN_RELEASE, MODEST, compile_java, compile_only, jdk

THRESHOLD_NS = 100e6
LONGEST_TEXT = 256
DEAREST_CLOCK_NS = 150  # two probes take longer, and two readings of the clock less


def till(language, *arguments):
    if language == "php":
        return ["php", "-n", PROGRAMS / "latency/till.php", *arguments]
    if language == "native":
        return [program("latency/till.c", "-g", "-pthread"), *arguments]
    java = jdk(21 if arguments else DEBIAN_RELEASE) / "bin/java"
    return [java, *MODEST, "-cp", compile_java(PROGRAMS / "latency/Till.java"), "Till", *arguments]


def sales(language, *options, arguments=(), rounds=1):
    """The calls that were listed, and the rows of the summary."""
    names = ("Till.sell", "Till.fetch") if language == "java" else ("sell", "fetch")
    names = names[: 1 if "--show" in options else 2]
    options = ("--json", "--slower-than", "100ms", *options, *(["--fast"] if language == "native" else []))
    with Process(*till(language, *arguments)) as target:
        target.wait_for("ready")
        with Process(SONDE, "latency", *options, "-p", target.pid, *names) as tracer:
            tracer.wait_for("timing", "stderr")
            for _ in range(rounds):
                target.send()
                target.wait_for("ready")
            result = tracer.interrupt()
    assert not re.search("error|drop", result.stderr)
    *calls, summary = map(json.loads, result.stdout.splitlines())
    return calls, {re.split("[.:]", row["function"])[-1]: row for row in summary["functions"]}


def check_listing(calls, row):
    assert row["calls"] + row["faster"] == 200 and row["running"] == 0
    durations = [call["duration_ns"] for call in calls]
    assert (row["calls"], row["total_ns"], row["max_ns"]) == (len(calls), sum(durations), max(durations))
    assert row["min_ns"] == min(durations) >= THRESHOLD_NS


@pytest.mark.parametrize(("language", "arguments"), [("java", ()), ("java", ["virtual"]), ("php", ()), ("php", ["fiber"])])
def test_a_slow_call_has_the_values_that_it_began_with(language, arguments):
    calls, rows = sales(language, "--stack", "--show", "args[0]->name, args[1], args[2], retval", arguments=arguments)
    check_listing(calls, rows["sell"])
    listed = {tuple(call["values"].values()): call for call in calls}
    for values in (("order50", "50", "0.1", "51"), ("order150", "150", "0.1", "0" if language == "java" else "")):
        assert listed[values]["duration_ns"] >= 150e6
        assert re.search(r"sell\b.*:\d+\)\n.*sellAll", "\n".join(listed[values]["stack"][:3]))
    thrown = [values for values in listed if values[1] in ("100", "150")]
    assert rows["sell"]["exceptions"] == len(thrown) and rows["sell"]["floor_ns"] < DEAREST_CLOCK_NS


@pytest.mark.parametrize("term", ["args[0]", "args[1]->text"])
def test_compiled_java_code_keeps_a_string_of_any_length_and_alphabet(term):
    letters = "abcdefghijklmnopqrstuvwxyz" * 12
    texts = [*(letters[size % 5 :][:size] for size in (*range(1, 19), 255, 256, 257)), "café", "", "é" * 100, "€😀", "null", "z"]
    texts *= 3  # the first have it compiled
    c2 = ("-Xbatch", "-XX:CompileThresholdScaling=0.001", "-XX:-TieredCompilation", *compile_only("Labels*"))
    java = (jdk(DEBIAN_RELEASE) / "bin/java", *MODEST, *c2, "-cp", compile_java(PROGRAMS / "latency/Labels.java"))
    with Process(*java, "Labels") as target:
        target.wait_for("ready")
        with Process(SONDE, "latency", "--json", "--slower-than", "1ms", "--show", term, "-p", target.pid, "Labels.print") as tracer:
            tracer.wait_for("Ctrl-C", "stderr")
            for text in texts:
                target.send(text)
                target.wait_for("ready")
            *calls, _ = map(json.loads, tracer.interrupt().stdout.splitlines())
    assert [call["values"][term] for call in calls] == [text[:LONGEST_TEXT] for text in texts]


def test_a_slow_native_call_has_its_registers_and_the_stack_that_a_probe_sees():
    options = ("--stack", "--show", "arg1, args[2] + arg3 * arg4 * arg5, retval")
    calls, rows = sales("native", *options)
    check_listing(calls, rows["sell"])
    assert {("50", "123", "51"), ("150", "123", "151")} <= {tuple(call["values"].values()) for call in calls}
    assert rows["sell"]["floor_ns"] < DEAREST_CLOCK_NS
    assert calls[0]["stack"] == sales("native", *options, "--if", "1")[0][0]["stack"]


@pytest.mark.parametrize(("term", "shown"), [("copyinstr(arg0)", "order50"), ("args[0]", "order50"), ("arg6", "7")])
def test_native_memory_is_read_when_the_call_begins(term, shown):
    calls, rows = sales("native", "--show", term)
    check_listing(calls, rows["sell"])
    assert {term: shown} in [call["values"] for call in calls]


@pytest.mark.parametrize(
    ("language", "arguments"),
    [("java", ()), ("java", ["virtual"]), ("php", ()), ("php", ["fiber"]), ("php", ["fork"]), ("native", ()), ("native", ["threads"])],
)
def test_each_slow_call_has_its_own_waits_and_no_others(language, arguments):
    _, rows = sales(language, "--breakdown", "--callees", arguments=arguments, rounds=2)
    assert rows["sell"]["calls"] + rows["sell"]["faster"] == 400
    for name, asleep_ns in (("sell", 4 * 150e6), ("fetch", 4 * 110e6)):
        row = rows[name]
        off_cpu_ns = sum(row["breakdown"]["blocked_ns"].values()) + row["breakdown"]["waiting_for_cpu_ns"]
        assert row["calls"] >= 4 and 0.98 * asleep_ns < off_cpu_ns <= row["total_ns"] * 1.0001
    assert rows["sell"]["tree"]["callees"][0]["function"].endswith("fetch")
    assert (rows["sell"]["floor_ns"] < DEAREST_CLOCK_NS) == (arguments not in (["virtual"], ["fiber"]))
