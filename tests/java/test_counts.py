"""Every call is seen exactly once, however HotSpot runs it."""

import pytest
from support.harness import sonde, tracing
from support.jvm import RELEASES, Jvm, count_script, counts, java_command, mixed_counts, paired, traced_counts

COLLECTORS = ("G1", "Parallel", "Z")
# A short run then takes each method through the interpreter, C1 and C2, whatever the load.
EAGER = ("-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=CompileThresholdScaling,Calls*::*,0.1")
NATIVE_COUNTS = paired("Natives.many", 4000) | paired("Natives.registered", 4000, 1000)


@pytest.mark.parametrize("collector", COLLECTORS)
@pytest.mark.parametrize("release", RELEASES)
def test_every_kind_of_call(release, collector):
    with Jvm(release, f"-XX:+Use{collector}GC", *EAGER) as jvm:
        jvm.call("Calls mixed 1 8000 -1")
        assert traced_counts(jvm, "Calls mixed 4 2000 1900", "Calls.Traced::") == mixed_counts(8000)


@pytest.mark.parametrize("option", ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"])
def test_each_tier_alone(option):
    with Jvm(17, option, *EAGER) as jvm:
        jvm.call("Calls mixed 1 2000 -1")
        assert traced_counts(jvm, "Calls mixed 2 2000 1900", "Calls.Traced::") == mixed_counts(4000)


@pytest.mark.parametrize("release", RELEASES)
def test_a_handler_keeps_its_locals_when_an_inlined_method_throws(release, tmp_path):
    with Jvm(release, *EAGER, cwd=tmp_path) as jvm:
        jvm.call("Calls catching 5")
        total = str(sum(range(0, 40000, 4)))
        seen = traced_counts(jvm, "Calls catching 40000", "Calls.Traced:fails:", answer=total)
    assert seen == paired("Calls$Traced.fails", 40000, 10000)


@pytest.mark.parametrize("release", [17, 25])
def test_the_traced_method_is_compiled_and_inlined(release, tmp_path):
    log = tmp_path / "log"
    with Jvm(release, *EAGER, f"-Xlog:jit+inlining=debug:file={log}") as jvm:
        jvm.call("Calls small 1 1 -1")
        seen = traced_counts(jvm, "Calls small 2 10000 -1", "Calls.Traced:tiny:")
    assert seen == paired("Calls$Traced.tiny", 20000)
    assert any("Traced::tiny" in line and "inline (hot)" in line for line in log.open())


def assert_bound_natives_are_counted(jvm):
    assert jvm.call("Natives run 4000") == "done"
    assert traced_counts(jvm, "Natives run 4000", "Natives:many:", "Natives:registered:") == NATIVE_COUNTS


@pytest.mark.parametrize("release", RELEASES)
def test_native_methods(release):
    quiet = ["--enable-native-access=ALL-UNNAMED"] if release > 17 else []
    with Jvm(release, "-Xbatch", *quiet) as jvm:
        script = count_script("Natives:many:", "Natives:registered:")
        with tracing(script, "-p", jvm.pid) as tracer:  # before they are loaded or bound
            assert jvm.call("Natives run 4000") == "done"
            result = tracer.interrupt()
        assert counts(result.stdout) == NATIVE_COUNTS, result
        assert_bound_natives_are_counted(jvm)


def test_native_methods_that_were_bound_without_an_agent():
    with Jvm(17, "-Xbatch") as jvm:
        assert_bound_natives_are_counted(jvm)


def test_an_intrinsic_is_called_after_all():
    with Jvm(17, *EAGER) as jvm:
        jvm.call("Calls intrinsic 50000")
        seen = traced_counts(jvm, "Calls intrinsic 50000", "java.lang.Long:reverseBytes:entry")
    assert seen == {"java.lang.Long.reverseBytes:entry": 50000}


def test_stack_overflow():
    with Jvm(17, "-Xss256k") as jvm:
        jvm.call("Calls overflow")
        with tracing(count_script("Calls:endless:"), "-p", jvm.pid) as tracer:
            bodies = int(jvm.call("Calls overflow"))
            seen = counts(tracer.interrupt().stdout)
    # The last call overflows before its body runs.
    assert seen in [paired("Calls.endless", calls, calls) for calls in (bodies, bodies + 1)]


@pytest.mark.parametrize("release, collector", [(21, "G1"), (21, "Z"), (25, "Parallel"), (25, "Z")])
def test_virtual_threads(release, collector):
    script = """
        java$target:Calls:parking:entry { self->start = timestamp; self->carrier = tid; }
        syscall::write:entry /pid == $target && self->start/ { @["writes"] = count(); }
        java$target:Calls:parking:return /self->start && self->carrier != tid/ { moved = 1; }
        java$target:Calls:parking:return /self->start && timestamp - self->start >= 1000000/ {
            @["calls"] = count(); self->start = 0; self->carrier = 0;
        }
        END { printa("%s %@d\\n", @); printf("moved %d\\n", moved); }"""
    options = (f"-XX:+Use{collector}GC", "-Djdk.virtualThreadScheduler.parallelism=4")
    with Jvm(release, *options) as jvm:
        jvm.call("Calls virtual 10 1")
        with tracing(script, "-p", jvm.pid) as tracer:
            jvm.call("Calls virtual 100 20")
            assert counts(tracer.interrupt().stdout) == {"calls": 2000, "writes": 2000, "moved": 1}


@pytest.mark.parametrize("release", RELEASES)
def test_a_launched_jvm_is_seen_from_its_first_call(release):
    command = " ".join(map(str, java_command(release, "Calls", 2000)))
    script = count_script("Calls.Traced::", "Calls:main:", "java.lang.System:initPhase1:entry")
    result = sonde("-q", "-n", script, "-c", command)
    expected = mixed_counts(4000) | paired("Calls.main", 1) | paired("Calls$Traced.<clinit>", 1)
    assert counts(result.stdout) == expected | {"java.lang.System.initPhase1:entry": 1}


def test_thousands_of_methods():
    with Jvm(17) as jvm:
        jvm.call("Calls mixed 1 1 -1")
        script = count_script("java.*::entry", "Calls.Traced::")
        listed = sonde("-l", "-n", "java$target:java.*::entry", "-p", jvm.pid).stdout
        with tracing(script, "-p", jvm.pid) as tracer:
            jvm.call("Calls mixed 2 1000 -1")
            result = tracer.interrupt()
    seen = counts(result.stdout)
    assert "it cannot be traced" in result.stderr
    assert len(listed.splitlines()) > 5000
    assert mixed_counts(2000).items() <= seen.items()
    assert seen["java.util.ArrayList.forEach:entry"] >= 1


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("release, collector", zip(RELEASES, COLLECTORS))
def test_ten_million_inlined_calls(release, collector):
    with Jvm(release, f"-XX:+Use{collector}GC") as jvm:
        jvm.call("Calls small 1 1000000 -1")
        seen = traced_counts(jvm, "Calls small 16 625000 600000", "Calls.Traced:tiny:")
    assert seen == paired("Calls$Traced.tiny", 10_000_000)


@pytest.mark.long
def test_jdk_11():
    with Jvm(11, "-Xbatch") as jvm:
        jvm.call("Calls mixed 1 20000 -1")
        for _ in range(2):
            seen = traced_counts(jvm, "Calls mixed 4 8000 7900", "Calls.Traced::")
            assert seen == mixed_counts(32000)
