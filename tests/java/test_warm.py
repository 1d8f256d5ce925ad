"""Attaching to a JVM that has compiled its code discards little of it, and misses no call unsaid."""

import re

import pytest
from support.harness import tracing
from support.jvm import ALL_RELEASES, Jvm, compile_java, count_script, counts, java_command, traced_counts

# Each of the methods that Warm.run calls is then compiled by itself, with all below it inlined.
APART = ("-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Warm::run")
CALLERS = 2100


def logging(log):
    shown = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+PrintCompilation", "-XX:-DisplayVMOutput")
    return (*shown, "-XX:+LogVMOutput", f"-XX:LogFile={log}")


def compilations(log, method):
    """What befell its code: "" for each compilation, and words for each discard."""
    return re.findall(rf"Warm::{method} \(\d+ bytes\) *(.*)", log.read_text())


def check_first_attach(release, tier, log):
    with Jvm(release, tier, *APART, *logging(log)) as jvm:
        answer = jvm.call("Warm run 20000")
        for methods in (("looked", "proxied"), ("deep",), ("overriding",), ("handled",)):
            seen = traced_counts(jvm, "Warm run 20000", *(f"Warm:{method}:entry" for method in methods), answer=answer)
            assert seen == {f"Warm.{method}:entry": 20000 for method in methods}
        jvm.finish()
    return compilations(log, "unrelated")


@pytest.mark.parametrize("release", [17, *(pytest.param(other, marks=pytest.mark.long) for other in (8, 11, 21, 25))])
def test_only_code_that_may_hold_the_method_goes(release, tmp_path):
    assert check_first_attach(release, "-XX:-TieredCompilation", tmp_path / "log") == [""]


@pytest.mark.long
@pytest.mark.parametrize("release", ALL_RELEASES)
def test_what_c1_has_inlined_is_found(release, tmp_path):
    assert check_first_attach(release, "-XX:TieredStopAtLevel=3", tmp_path / "log")


@pytest.fixture(name="fan", scope="module")
def many_callers(tmp_path_factory):
    """Options for a JVM in which `Fan run` calls Fan.leaf from more methods than sonde follows."""
    source = tmp_path_factory.mktemp("fan") / "Fan.java"
    callers = "".join(f"static int caller{i}(int x) {{ return leaf(x) + {i}; }}\n" for i in range(CALLERS))
    calls = "".join(f"x = caller{i}(x);\n" for i in range(CALLERS))
    source.write_text(
        f"public class Fan {{ static int leaf(int x) {{ return x * 3; }}\n{callers}"
        f"public static int run(int count) {{ int x = Long.signum(Long.reverseBytes(count));"
        f"while (count-- > 0) {{ {calls} }} return x; }} }}"
    )
    return compile_java(source, options=("--release", "8"))


def fan_jvm(release, fan):
    path = f"{java_command(release)[-1]}:{fan}"
    return Jvm(release, "-cp", path, "-Xbatch", "-XX:-TieredCompilation", "-XX:CompileThreshold=1000")


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("release", [8, 11, 17, 21])
def test_the_rest_goes_gradually_and_that_is_said(release, fan):
    with fan_jvm(release, fan) as jvm:
        answer = jvm.call("Fan run 1500")
        with tracing(count_script("Fan:leaf:entry"), "-p", jvm.pid) as tracer:
            assert jvm.call("Fan run 1")
            result = tracer.interrupt()
        assert "counts may be short" in result.stderr
        assert 0 < counts(result.stdout)["Fan.leaf:entry"] < CALLERS
        with tracing(count_script("Fan:leaf:entry"), "-p", jvm.pid) as tracer:
            assert "counts may be short" in tracer.read_line("stderr")
            assert "every call is seen from now on" in tracer.read_line("stderr", timeout_s=300)
            jvm.call("Fan run 3")
            assert counts(tracer.interrupt().stdout) == {"Fan.leaf:entry": 3 * CALLERS}
        assert jvm.call("Fan run 1500") == answer


@pytest.mark.long
def test_discarding_everything_is_announced(fan):
    with fan_jvm(17, fan) as jvm:
        jvm.call("Fan run 1500")
        with tracing(count_script("java.lang.Long:reverseBytes:entry"), "-p", jvm.pid) as tracer:
            assert "discarding all compiled code" in tracer.interrupt().stderr


@pytest.mark.long
@pytest.mark.parametrize("release", [8, 11])
def test_attaches_do_not_count_against_a_method(release, tmp_path):
    """HotSpot stops optimising a method whose code has been discarded too often."""
    log = tmp_path / "log"
    with Jvm(release, "-XX:-TieredCompilation", "-XX:PerMethodRecompilationCutoff=3", *APART, *logging(log)) as jvm:
        for _ in range(4):
            jvm.call("Warm run 20000")
            assert traced_counts(jvm, "Warm run 20000", "Warm:byCalls:entry") == {"Warm.byCalls:entry": 20000}
        jvm.finish()
    assert compilations(log, "byCalls").count("") == 8
