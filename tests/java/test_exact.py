"""profile --exact, on a program whose split between two inlined methods is known."""

import json
from collections import Counter

import pytest
from support.fleet import cgroup
from support.harness import SONDE, Process, run, sonde, tracing
from support.jvm import Jvm, count_script, jdk


def self_shares(jvm, *arguments):
    """Of the samples in Split.round, by the innermost function; and the messages."""
    with Process(SONDE, "profile", "--json", "--hz", "1999", *arguments) as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        jvm.call("Split await 600")
        result = tracer.interrupt()
    assert result.returncode == 0, result.stderr
    return shares_of(result.stdout), result.stderr


def shares_of(printed):
    samples = Counter()
    for stack in json.loads(printed)["stacks"]:
        functions = [frame["function"] for frame in stack["frames"] if frame["function"].startswith("Split.")]
        if "Split.round" in functions:
            samples[functions[0]] += stack["samples"]
    return Counter({function: count / samples.total() for function, count in samples.items()})


def is_right(shares):
    return (shares["Split.heavy"], shares["Split.light"]) == pytest.approx((0.75, 0.25), abs=0.1)


@pytest.mark.parametrize("release", [17, *(pytest.param(other, marks=pytest.mark.long) for other in (8, 11, 21, 25))])
def test_self_time_goes_to_the_inlined_methods(release):
    with Jvm(release, "-Xbatch") as jvm:
        jvm.call("Split start")
        jvm.call("Split await 1000")
        shares, messages = self_shares(jvm, "-p", jvm.pid)
        assert not is_right(shares) and "--exact" in messages
        shares, messages = self_shares(jvm, "--exact", "-p", jvm.pid)
        assert is_right(shares), shares
        assert "may" not in messages


@pytest.mark.long
def test_a_selected_jvm():
    with cgroup() as group, Jvm(17, "-Xbatch") as jvm:
        (group / "cgroup.procs").write_text(str(jvm.pid))
        jvm.call("Split start")
        jvm.call("Split await 1000")
        shares, _ = self_shares(jvm, "--exact", "--cgroup", group)
    assert is_right(shares), shares


@pytest.mark.long
def test_the_agents_own_setting_hides_no_doubt_and_is_put_back():
    with Jvm(17, "-XX:+UnlockDiagnosticVMOptions") as jvm:
        flags = (jdk(17) / "bin/jinfo", "-flag", "DebugNonSafepoints", jvm.pid)
        jvm.call("Split start")
        with tracing(count_script("Split:start:entry"), "-p", jvm.pid):
            assert "--exact" in self_shares(jvm, "-p", jvm.pid)[1]
        with Process(SONDE, "profile", "--exact", "-p", jvm.pid) as tracer:
            tracer.wait_for("recompiling", "stderr")
            assert "-XX:+DebugNonSafepoints" in run(*flags).stdout
            tracer.interrupt()
        assert "-XX:-DebugNonSafepoints" in run(*flags).stdout


@pytest.mark.long
def test_code_that_wakes_later_is_counted_as_doubtful():
    with Jvm(17, "-Xbatch") as jvm:
        jvm.call("Warm run 100000")
        with Process(SONDE, "profile", "--exact", "--hz", "1999", "-p", jvm.pid) as tracer:
            tracer.wait_for("Ctrl-C", "stderr")
            jvm.call("Warm run 2000000")
            assert "before it had been recompiled" in tracer.interrupt().stderr


def test_misuse():
    assert "none of them needs it" in sonde("profile", "--exact", status=1).stderr
    assert "CPU profiles" in sonde("profile", "--exact", "--off-cpu", status=2).stderr
