"""Arguments, fields, results and exceptions of Java methods, against the program's own sums."""

import base64
import json
import re
import shlex
from collections import Counter

import pytest
from support.harness import SONDE, Process, sonde, tracing
from support.jvm import MODES, RELEASES, Jvm, classes, compile_only, java_command

NAMES = ["ann", "", "a name that is longer than two words", "café", "€😀"]
SCRIPT = """
    java$target:Checksums:<init>:entry { @[strjoin("new ", args[1])] = sum(args[0] + receiver->id); }
    java$target:Checksums:primitives:entry {
        @["primitives"] = sum(receiver->id + args[0] + 3 * args[1] + 5 * args[2] + 7 * args[3] + 11 * args[4]
            + 13 * args[5] + 17 * args[6] + 19 * args[7] + 23 * args[8] + 29 * args[9]);
    }
    java$target:Checksums:primitives:return { @["result"] = sum(args[1]); }
    java$target:Checksums:reals:entry { @[strjoin(strjoin("reals ", args[8]), strjoin(" ", args[9]))] = sum(1); }
    java$target:Checksums:reals:return { @["real result"] = sum(retval); }
    java$target:Checksums:name:entry {
        this->who = strjoin(strjoin(args[0]->customer->name, " "), args[0]->customer->size);
        @[strjoin(strjoin("order ", args[0]), strjoin(" ", this->who))] =
            sum(args[0]->total + 3 * args[0]->boxed + 5 * args[0]->items[1] + args[0]->items->length);
    }
    java$target:Checksums:name:return { @[strjoin("name ", args[1])] = sum(1); }
    java$target:Checksums:echo:entry {
        @[strjoin(strjoin("echo ", args[1]), strjoin(" ", args[6]->name))] = sum(receiver->id + args[4] + args[5]);
    }
    java$target:Checksums:echo:return { @[strjoin("echoed ", args[1])] = sum(1); }
    java$target:Checksums:name:unwind, java$target:Checksums:echo:unwind { @[strjoin("thrown ", args[0])] = sum(1); }
    END { printa("%s=%@d;", @); }"""
# With these a method passes through the interpreter, C1 and C2 within 2,000 calls.
EAGER = ("-Xbatch", "-XX:CompileThresholdScaling=0.1", *compile_only("Checksums*"))
TIERS = {
    "tiered": EAGER,
    "interpreter": ("-Xint",),
    "C1": ("-XX:TieredStopAtLevel=1", *EAGER),
    "C2": (*MODES["C2"], *EAGER),
    "stress": (*MODES["stress"], *EAGER),
}
COLLECTORS = {
    name: ("-XX:+UnlockExperimentalVMOptions", f"-XX:+Use{name}GC")
    for name in ("G1", "Serial", "Parallel", "Z", "Shenandoah")
}


def assert_exact(jvm, steps):
    with tracing(SCRIPT, "-p", jvm.pid) as tracer:
        own = base64.b64decode(jvm.call(f"Checksums run {steps} 3")).decode()
        result = tracer.interrupt()
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(result.stdout.strip().split(";")) == sorted(own.split(";"))


@pytest.mark.parametrize(("release", "collector"), [(17, "G1"), (21, "Z")])
def test_sums_equal_the_programs_own(release, collector):
    with Jvm(release, *COLLECTORS[collector], *EAGER) as jvm:
        assert_exact(jvm, 6_000)


@pytest.mark.long
@pytest.mark.parametrize("release", (11, *RELEASES))
@pytest.mark.parametrize("tier", TIERS)
def test_each_tier(release, tier):
    with Jvm(release, "-Xcheck:jni", *TIERS[tier]) as jvm:
        jvm.call("Checksums run 1 1")
        assert_exact(jvm, 8_000)


@pytest.mark.long
@pytest.mark.parametrize("release", (11, *RELEASES))
@pytest.mark.parametrize("collector", COLLECTORS)
def test_each_collector(release, collector):
    if (release, collector) == (11, "Shenandoah"):
        pytest.skip("conda-forge's JDK 11 is built without it")
    with Jvm(release, *COLLECTORS[collector], *EAGER) as jvm:
        assert_exact(jvm, 30_000)


@pytest.mark.long
@pytest.mark.parametrize(
    ("release", "option"),
    [(17, "-XX:-UseCompressedOops"), (17, "-XX:-UseCompressedClassPointers"), (17, "-XX:-CompactStrings"),
     (25, "-XX:+UseCompactObjectHeaders")],
)
def test_each_layout_of_objects(release, option):
    with Jvm(release, option, *EAGER) as jvm:
        assert_exact(jvm, 5_000)


@pytest.mark.long
@pytest.mark.parametrize("release", (11, *RELEASES))
def test_ten_million_calls(release):
    with Jvm(release) as jvm:
        assert_exact(jvm, 2_000_000)


@pytest.mark.parametrize(
    "option",
    ["-XX:+UseParallelGC", *(pytest.param(option, marks=pytest.mark.long) for option in (
        "-XX:+UseG1GC", "-XX:+UseConcMarkSweepGC", "-XX:-UseCompressedOops", "-Xint", "-XX:TieredStopAtLevel=1"))],
)
def test_jdk_8_has_values_but_for_native_methods(option):
    script = re.sub(r", \S+:echo:unwind|\S+:echo:\w+ \{[^}]*\}", "", SCRIPT)
    with Jvm(8, option, "-Xbatch", *compile_only("Checksums*")) as jvm:
        with tracing(script, "-p", jvm.pid) as tracer:
            own = base64.b64decode(jvm.call("Checksums run 20000 3")).decode()
            result = tracer.interrupt()
        assert (result.returncode, result.stderr) == (0, "")
        rows = (re.findall(r"(?:^|;)((?!echo|thrown)[^;]+)", text.strip()) for text in (result.stdout, own))
        assert sorted(next(rows)) == sorted(next(rows)) != []
        with tracing("java$target:Checksums:echo:entry { trace(args[4]); }", "-p", jvm.pid) as tracer:
            jvm.call("Checksums run 1 1")
            assert "(args[4])" in tracer.interrupt().stderr


@pytest.fixture(scope="module", name="jvm")
def loaded_jvm():
    with Jvm(17, *EAGER) as jvm:
        jvm.call("Checksums run 1 1")
        yield jvm


def test_faults_wrong_names_and_texts(jvm):
    actions = [
        "trace(args[0]->customer->name)",
        "trace(args[0]->custmer)",
        "trace(args[2]->referent)",
        "trace(args[3] + 1)",
        'printf("%s %d %s %.3f %s|", args[0]->customer, args[0]->boxed == NULL, args[1], args[1], args[2]->class)',
        'self->kept = args[0]->total; printf("%d %d %S", self->kept + 1, !self->kept, substr(args[3], 0, 4))',
        'printf("|%d", strlen(args[3]))',
    ]
    with tracing("".join(f"java$target:Checksums:odd:entry {{ {each}; }}" for each in actions), "-p", jvm.pid) as tracer:
        jvm.call("Checksums oddities")
        result = tracer.interrupt()
    assert result.stdout.strip() == r"null 1 0.30000000000000004 0.300 java.lang.ref.WeakReference|1 1 a\300\200b|256"
    for message in (
        "null on the way (args[0]->customer->name)",
        "no such value (args[0]->custmer)",
        "Checksums$Order has no field custmer. It has class, customer, total, boxed, items",
        "has no field referent",
        "not a number (args[3])",
    ):
        assert message in result.stderr


@pytest.mark.parametrize(
    ("clause", "message"),
    [
        ("name:entry { trace(args[2]); }", "has no args[2]"),
        ("name:entry { trace(receiver); }", "has no receiver"),
        ("echo:return { trace(receiver->id); }", "self-> variable"),
        ("name:entry { trace(args[0]->items[pid]); }", "must be one constant"),
    ],
)
def test_mistakes(jvm, clause, message):
    assert message in sonde("-p", jvm.pid, "-n", f"java$target:Checksums:{clause}", status=1).stderr


def latency(jvm, *arguments, steps=3000):
    with Process(SONDE, "latency", "--json", "-p", jvm.pid, *arguments) as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        jvm.call(f"Checksums run {steps} 3")
        result = tracer.interrupt()
    *calls, summary = map(json.loads, result.stdout.splitlines())
    assert not any(row["running"] for row in summary["functions"])
    return calls, {row["key"]: row["calls"] for row in summary["functions"] if "key" in row}, result.stderr


@pytest.mark.parametrize("by", ["args[0]->customer->name", "(args[0]->customer->name)"], ids=["agent", "script"])
def test_a_row_for_each_value(jvm, by):
    assert latency(jvm, "--by", by, "Checksums.name")[1] == dict.fromkeys(NAMES, 600)


def test_the_agents_rows_are_bounded_and_its_faults_counted(jvm):
    rows = latency(jvm, "--by", "args[1]", "--rows", "40", "Checksums.name")[1]
    assert rows.pop("(other)") == 2960 and list(rows.values()) == [1] * 40
    _, rows, messages = latency(jvm, "--by", "args[0]->wrapping->x", "Checksums.name", steps=50)
    assert rows == {"?": 50}
    assert "20 values could not be read: null on the way" in messages and "30 values could not be read: no such" in messages


def test_show_and_if_with_results_and_exceptions(jvm):
    options = ("--if", "exception || args[1] == 3", "--show", "args[1], retval, exception->message", "--by", "exception->class")
    calls, rows, _ = latency(jvm, *options, "Checksums.name", steps=200)
    shown = sorted(tuple(call["values"].values()) for call in calls)
    assert shown == sorted([("3", "café", ""), *((str(64 * i), "", NAMES[i]) for i in range(4))])
    assert rows == {"java.lang.IllegalStateException": 4, "": 1}


@pytest.mark.long
def test_values_in_a_jvm_that_sonde_starts():
    command = " ".join(map(str, java_command(17, "Driver")))
    with Process(SONDE, "latency", "--json", "--by", "args[1]", "-c", command, "Checksums.<init>") as tracer:
        tracer.send("Checksums run 50 1")
        summary = json.loads(tracer.finish().stdout.splitlines()[-1])
    assert {row["key"]: row["calls"] for row in summary["functions"]} == Counter(NAMES * 10)


@pytest.mark.parametrize("release", [17, *(pytest.param(other, marks=pytest.mark.long) for other in (11, 21, 25))])
@pytest.mark.parametrize("reading", ["", "this->x = args[1];"], ids=["plain", "values"])
def test_stacks_are_whole_where_c2_has_lost_a_probes_position(release, reading):
    script = "java$target:Checksums:name:entry, java$target:Checksums:name:return { %s @[ustack(2)] = count(); }" % reading
    with Jvm(release, *EAGER) as jvm:
        jvm.call("Checksums run 1 1")
        with tracing(script, "-p", jvm.pid) as tracer:
            jvm.call("Checksums run 3000 1")
            stacks = re.findall(r"(\S+) \(.*\n +(.*)\n +(\d+)\n", tracer.interrupt().stdout)
    assert {stack[:2] for stack in stacks} == {("Checksums.name", "Checksums.step (Checksums.java:112)")}
    assert sum(int(stack[2]) for stack in stacks) == 6000


def test_an_array_has_no_field_of_the_class_whose_memory_its_own_has_taken():
    command = shlex.join(map(str, java_command(17, "-XX:+UseSerialGC", "Recycling", classes())))
    result = sonde("-qn", 'java$target:Recycling:take:entry { printf("%d ", args[0]->content); }', "-c", command)
    assert result.stdout.split() == ["7"] * 6
    assert "has no field content" in result.stderr
