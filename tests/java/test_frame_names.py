"""Java stacks in intrinsics and stubs, and the names of generated and overloaded methods."""

import re
import shlex

import pytest
from support.harness import PROGRAMS, SONDE, Process, sonde
from support.jvm import DEBIAN_RELEASE, MODEST, RELEASES, compile_java, jdk

LONG = (pytest.mark.long, pytest.mark.timeout(600))


def command(release, options, *arguments):
    classes = compile_java(PROGRAMS / "stacks/Intrinsics.java")
    return shlex.join(map(str, (jdk(release) / "bin/java", *MODEST, *options, "-cp", classes, "Intrinsics", *arguments)))


def profile(release, options, *arguments):
    """Not from the start: the JVM's code that makes stubs would be sampled before sonde has its table."""
    with Process(*shlex.split(command(release, [*options, "-Dwaits=true"], *arguments))) as jvm:
        jvm.wait_for("ready")
        with Process(SONDE, "profile", "--hz", "1999", "--folded", "-p", jvm.pid) as profiler:
            profiler.wait_for("Ctrl-C", "stderr")
            jvm.send()
            result = profiler.finish(timeout_s=300)
    assert result.returncode == 0, result.stderr
    return [(stack, int(count)) for stack, count in (line.rsplit(" ", 1) for line in result.stdout.splitlines())]


def assert_whole(rows):
    """A frame that was skipped is as bad as a stack that was cut."""
    inside = [(stack, count) for stack, count in rows if re.search(r"Intrinsics\.(batch|lambda)|short\].*(Intrinsics|java\.|Stub|stub)", stack)]
    broken = [(stack, count) for stack, count in inside if "Intrinsics.main;Intrinsics.spin;Intrinsics.batch" not in stack]
    assert sum(count for _, count in broken) < sum(count for _, count in inside) / 100, broken


def test_intrinsics_that_push_have_whole_stacks():
    assert_whole(profile(DEBIAN_RELEASE, ["-Xbatch"], 400, "compare", "search", "cast"))


@pytest.mark.parametrize("options", [pytest.param(options, marks=LONG) for options in (["-Xbatch"], ["-XX:TieredStopAtLevel=1"])], ids=["C2", "C1"])
@pytest.mark.parametrize("release", RELEASES)
def test_every_kind_of_stub_has_whole_stacks(release, options):
    assert_whole(profile(release, options, 400))


@pytest.mark.parametrize("release", [DEBIAN_RELEASE, pytest.param(25, marks=LONG)])
def test_names_have_no_counter_and_tell_overloads_apart(release):
    stacks = [stack for stack, _ in profile(release, [], 400, "generated")]
    names = {name for stack in stacks if "Intrinsics.work" in stack for name in stack.split(";")}
    assert {"Intrinsics$$Lambda.run", "jdk.proxy.$Proxy.getAsInt", "Intrinsics.work(int)", "Intrinsics.work(String,long[])"} <= names
    assert not [name for name in names if re.search(r"/0x|(Lambda\$|Proxy|Accessor)\d", name)]


def test_the_name_of_a_proxys_frame_can_be_timed():
    result = sonde("latency", "-c", command(DEBIAN_RELEASE, [], 100, "generated"), "jdk.proxy.$Proxy.getAsInt")
    assert re.search(r"^ +[1-9]\d* .*\$Proxy\d+\.getAsInt$", result.stdout, re.M), result.stdout
