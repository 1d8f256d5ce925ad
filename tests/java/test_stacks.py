"""Java frames in stacks."""

import re

import pytest
from support.harness import PROGRAMS, tracing
from support.jvm import RELEASES, Jvm

SOURCE = (PROGRAMS / "java" / "Stacks.java").read_text().splitlines()
WRITES = "syscall::write:entry /pid == $target && arg2 == 1 && arg0 > 2/ { @[%s] = count(); }"


def frame(method):
    line = next(i for i, text in enumerate(SOURCE, 1) if text.endswith(f"// {method}"))
    return f"Stacks.{method} (Stacks.java:{line})"


def stacks(jvm, script, *commands):
    """Each stack's frames, with its count."""
    with tracing(script, "-p", jvm.pid) as tracer:
        for command in commands:
            jvm.call(command)
        result = tracer.interrupt()
    blocks = (block.split("\n") for block in re.split(r"\n\s*\n", result.stdout.strip()))
    return [([line.strip() for line in lines[:-1]], int(lines[-1])) for lines in blocks]


def own(frames):
    return [name for name in frames if name.startswith("Stacks.")]


@pytest.mark.parametrize("release", (8, *RELEASES))
def test_a_system_call_shows_the_same_callers_in_every_tier(release):
    with Jvm(release, "-Xbatch") as jvm:
        found = stacks(jvm, WRITES % "ustack()", "Stacks run 400000 100")
        assert "sonde-java.so" not in jvm.maps()
    assert sum(count for _, count in found) == 4000
    for frames, _ in found:
        assert own(frames) == [frame("leaf"), frame("middle"), frame("outer"), frame("run")]
        assert re.match(r"libc.so.6`.*write", frames[0])
        after_main = frames[next(i for i, f in enumerate(frames) if f.startswith("Driver.main")) :]
        assert any("JavaMain" in name for name in after_main)


@pytest.mark.parametrize("probe", ["entry", "return"])
@pytest.mark.parametrize("release", [pytest.param(8, marks=pytest.mark.long), 17, 25])
def test_a_java_probe_starts_at_its_method(release, probe):
    script = f"java$target:Stacks:leaf:{probe} {{ @[jstack(4)] = count(); }}"
    with Jvm(release, "-Xbatch") as jvm:
        jvm.call("Stacks run 1 1")
        found = stacks(jvm, script, "Stacks run 25000 100")
    assert sum(count for _, count in found) == 25000
    for frames, _ in found:
        assert frames[0].startswith("Stacks.leaf ")
        assert frames[1:] == [frame("middle"), frame("outer"), frame("run")]


def test_java_and_native_frames_alternate():
    with Jvm(17) as jvm:
        jvm.call("Natives roundTrip")
        ((frames, _),) = stacks(jvm, WRITES % "jstack()", "Natives roundTrip")
    order = ["Natives.calledBack", "Java_Natives_callBack", "Natives.callBack", "Natives.roundTrip"]
    assert re.search(".*".join(order), " ".join(frames))


@pytest.mark.parametrize("release", [pytest.param(8, marks=pytest.mark.long), 17, 21])
def test_samples_are_whole(release):
    script = "profile-997 /pid == $target && execname == \"java\" && arg1/ { @[ustack()] = count(); }"
    with Jvm(release) as jvm:
        jvm.call("Stacks spin 1")
        found = stacks(jvm, script, "Stacks spin 700")
    inside = [(frames, count) for frames, count in found if own(frames)]
    whole = [count for frames, count in inside if any("Driver.main" in name for name in frames)]
    assert sum(whole) >= max(10, 0.9 * sum(count for _, count in inside))


@pytest.mark.parametrize(
    "release, options", [(21, ["-XX:+UseZGC"]), (25, ["-XX:+UseZGC"]), (25, ["-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Calls::*"])]
)
def test_a_virtual_thread_that_has_parked(release, options):
    with Jvm(release, *options) as jvm:
        jvm.call("Calls virtual 1 1")
        found = stacks(jvm, "java$target:Calls:writeByte:entry { @[jstack()] = count(); }", "Calls virtual 10 10")
    order = ["Calls.writeByte", "Calls.lambda", "VirtualThread.run", "Continuation.run", "runWorker"]
    whole = [count for frames, count in found if re.search(".*".join(order), " ".join(frames))]
    assert sum(whole) >= 190  # of 200: a chunk can't be read while the collector moves it
