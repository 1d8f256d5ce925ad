"""`sonde leaks` on the Java heap (tests/programs/java/Leaky.java)."""

import json
import re
import shlex
import signal
import time
from contextlib import contextmanager

import pytest
from support.fleet import cgroup, in_cgroup
from support.harness import PROGRAMS, SONDE, Process, program, run, sonde, tracing, wait_until
from support.java_holders import paths, total
from support.jvm import Jvm, count_script, counts, java_command, jdk, paired
from support.leak_reports import attached, last_report
from support.tomcat import ask_tomcat, tomcat

long = pytest.mark.long
LINES = {
    mark[1]: number
    for number, line in enumerate((PROGRAMS / "java/Leaky.java").read_text().splitlines(), 1)
    if (mark := re.search(r"// leak (\w+)", line))
}
SESSION_BYTES = 528
MANAGED = ("--heap", "managed")
DENSE = (*MANAGED, "--sample-bytes", "32k")
GENERATIONAL = ("G1", "Parallel", "Serial")
# Whatever survives once is promoted, and there it stays, dead or alive.
PROMOTING = ("-Xms400m", "-Xmx400m", "-Xmn8m", "-XX:MaxTenuringThreshold=0")
# It marks the old generation at every chance, as in a server whose heap is filling.
EAGER_G1 = ("-XX:+UseG1GC", "-XX:-G1UseAdaptiveIHOP", "-XX:InitiatingHeapOccupancyPercent=5")


def heap_of(report):
    (heap,) = report["managed"]
    assert heap["heap"] == "java" and not any(heap["drops"].values()), heap["drops"]
    return heap


def stack_at(heap, mark):
    """The largest, or None."""
    tops = ((stack, stack["frames"][0]) for stack in heap["stacks"] if stack["frames"])
    return next((stack for stack, top in tops if (top["file"], top["line"]) == ("Leaky.java", LINES[mark])), None)


def verdicts(heap):
    return {mark: (stack_at(heap, mark) or {}).get("verdict") for mark in ("session", "cache")}


def growing(heap):
    return [stack for stack in heap["stacks"] if stack["verdict"] == "growing"]


def is_near(estimate, truth):
    """The stated error is two deviations, which one run in 20 exceeds. One in 16,000 exceeds four."""
    return abs(estimate["bytes"] - truth) <= 2 * estimate["error_bytes"] < truth


def finish(tracker):
    result = tracker.interrupt()
    assert result.returncode == 0, result.stderr
    return heap_of(last_report(result.stdout))


def collector_options(name):
    generational = ("-XX:+UseShenandoahGC", "-XX:ShenandoahGCMode=generational")
    options = {"generational Shenandoah": generational, "eager G1": EAGER_G1}.get(name, (f"-XX:+Use{name}GC",))
    return ("-XX:+UnlockExperimentalVMOptions", *options)


@contextmanager
def warm_jvm(release, *options):
    if run(*java_command(release, *options), "-version", status=None).returncode != 0:
        pytest.skip(f"this build of JDK {release} does not take {' '.join(options)}")
    with Jvm(release, *options) as jvm:
        jvm.call("Leaky run 1 100 0")
        yield jvm


def cases(collectors, quick):
    every = ((release, name) for release in (11, 17, 21, 25) for name in collectors)
    return [pytest.param(*case, marks=() if case in quick else long) for case in every]


@contextmanager
def promoting_jvm(release, collector, log):
    concurrently = "-XX:+ExplicitGCInvokesConcurrent"  # which only G1 heeds
    with warm_jvm(release, *collector_options(collector), *PROMOTING, concurrently, f"-Xlog:gc:{log}") as jvm:
        yield jvm


def has_only_young_collections(log):
    return set(re.findall(r"Pause \w+|Concurrent", log.read_text())) == {"Pause Young"}


def check_settled(heap, sessions):
    assert verdicts(heap) == {"session": "growing", "cache": "steady"} and len(growing(heap)) == 1
    assert is_near(stack_at(heap, "session"), sessions * SESSION_BYTES)
    assert is_near(stack_at(heap, "cache"), 1000 * 4016)


@pytest.mark.parametrize("release, collector", cases(GENERATIONAL, [(11, "G1")]))
def test_promoted_garbage_is_no_leak(release, collector, tmp_path):
    with promoting_jvm(release, collector, tmp_path / "log") as jvm:
        with attached(jvm.pid, *DENSE, "--error-exitcode", 3) as before, attached(jvm.pid, *DENSE) as after:
            sessions = int(jvm.call("Leaky run 4 1 1"))
            early = finish(before)
            assert has_only_young_collections(tmp_path / "log")
            jvm.call("Leaky collect")
            check_settled(finish(after), sessions)
    assert stack_at(early, "cache")["bytes"] > 20e6, "most of that is garbage"
    assert verdicts(early) == {"session": "unconfirmed", "cache": "unconfirmed"} and "--holders" in early["caveat"]


@pytest.mark.parametrize("release, collector", cases(GENERATIONAL, [(17, "Serial")]))
def test_an_unconfirmed_leak_comes_before_a_larger_cache(release, collector, tmp_path):
    """Collections come less often than the cache turns over, and each promotes all of it."""
    options = (*collector_options(collector), *PROMOTING, "-Xmn160m", f"-Xlog:gc:{tmp_path}/log")
    with warm_jvm(release, *options) as jvm, Process(SONDE, "leaks", *DENSE, "-p", jvm.pid) as tracker:
        tracker.wait_for("tracking process", "stderr")
        jvm.call("Leaky run 10 5 1")
        text = tracker.interrupt().stdout
    assert has_only_young_collections(tmp_path / "log")
    leak, cache = re.findall(r"^  (\d+) bytes .* of (\S+), oldest .*, unconfirmed$", text, re.M)[:2]
    assert (leak[1], cache[1]) == ("Leaky$Session", "byte[]") and int(leak[0]) < int(cache[0])


@pytest.mark.parametrize("release, collector", cases(GENERATIONAL, [(17, "Parallel")]))
def test_holders_settle_it_without_a_collection(release, collector, tmp_path):
    with promoting_jvm(release, collector, tmp_path / "log") as jvm:
        with attached(jvm.pid, *DENSE, "--holders", "--allow-pause") as tracker:
            sessions = int(jvm.call("Leaky run 4 1 1"))
            check_settled(finish(tracker), sessions)
    assert has_only_young_collections(tmp_path / "log")


@pytest.mark.parametrize("release, collector", cases(("Z", "Shenandoah", "eager G1"), [(21, "Z"), (25, "eager G1")]))
def test_concurrent_collectors(release, collector):
    with warm_jvm(release, *collector_options(collector), "-Xmx96m") as jvm:
        with attached(jvm.pid, *DENSE, "--interval", "200ms") as tracker:
            sessions = int(jvm.call("Leaky run 6 3 1"))
            jvm.call("Leaky collect")
            result = tracker.interrupt()
    heaps = [heap_of(json.loads(line)) for line in result.stdout.splitlines()]
    assert {stack["type"] for heap in heaps for stack in growing(heap)} == {"Leaky$Session"}
    assert verdicts(heaps[-1]) == {"session": "growing", "cache": "steady"}
    assert is_near(stack_at(heaps[-1], "session"), sessions * SESSION_BYTES)
    assert max((stack_at(heap, "garbage") or {"bytes": 0})["bytes"] for heap in heaps) < 2e6


@long
def test_generational_shenandoah_confirms_nothing():
    with warm_jvm(25, *collector_options("generational Shenandoah")) as jvm, attached(jvm.pid, *DENSE) as tracker:
        jvm.call("Leaky run 6 3 1")
        heap = finish(tracker)
    assert verdicts(heap)["session"] == "unconfirmed" and not growing(heap)


def jcmd(release, pid, *command):
    return run(jdk(release) / "bin/jcmd", "-J-XX:TieredStopAtLevel=1", pid, *command, status=None).stdout


def histogram(release, pid):
    text = jcmd(release, pid, "GC.class_histogram")
    rows = re.findall(r"^ *\d+: +\d+ +(\d+) +(\S+)", text, re.M)
    return {name: int(size) for size, name in rows if "jdk.internal.vm.Filler" not in name}  # those fill holes


def leak_in_tomcat(release, base, seconds, sampling, *options):
    """The first sonde has only the collections that Tomcat made by itself."""
    with tomcat(release, base, *options, leaks=True) as (server, port):
        for _ in range(3):
            ask_tomcat(port, "/leaky/0", 50)
        before = histogram(release, server.pid)
        with (
            Process(SONDE, "leaks", "-p", server.pid) as ranking,
            attached(server.pid, *MANAGED, *sampling) as summing,
            attached(server.pid, *MANAGED, "--holders", "--allow-pause") as holding,
        ):
            ranking.wait_for("tracking process", "stderr")
            began = time.monotonic()
            for tenth in range(10 * seconds):
                ask_tomcat(port, "/leaky/1", 10)
                time.sleep(max(0, began + (tenth + 1) / 10 - time.monotonic()))
            text = ranking.interrupt().stdout
            held = finish(holding)
            after = histogram(release, server.pid)
            heap = finish(summing)
    first = text.split("== Java heap ==")[1].split("\n\n")[1]
    assert re.match(rf".* of Leaky\$Session, oldest .*, growing by .*\n +Leaky.step at Leaky.java:{LINES['session']}\n", first), text
    assert "org.apache.catalina.connector.CoyoteAdapter.service at CoyoteAdapter.java:" in first
    assert "short-lived" not in text
    assert "Jvmti" not in text, "what the sampling takes from malloc is no leak of the program's"
    # `heap` has no verdict to check: the leak had stopped for as long as the search and the histogram took.
    assert len(re.findall(r" of \S+, oldest .*, growing", text)) == 1 and verdicts(held)["cache"] == "steady"
    assert is_near(stack_at(heap, "session"), after["Leaky$Session"])
    assert [stack["held_by"] for stack in growing(held)] == [["Leaky.sessions", "ArrayList", "Leaky$Session"]]
    assert paths(held)["Leaky.sessions -> ArrayList -> Leaky$Session"][0] == after["Leaky$Session"]
    print(f"JDK {release}: holders keep {total(held)[0]} bytes, and the histogram has {sum(after.values())}")
    assert total(held)[0] == pytest.approx(sum(after.values()), rel=0.05), "but for what soft references keep"
    # The whole cache has been replaced, so it counts though it has not grown.
    truth = sum(after.values()) - sum(before.values()) + 1000 * 4016
    print(f"JDK {release}: {heap['bytes']} ± {heap['error_bytes']} bytes, and {truth} by the histograms")
    assert is_near(heap, truth)


def test_a_leak_in_tomcat(tmp_path):
    leak_in_tomcat(17, tmp_path, 5, ("--sample-bytes", "64k"), *EAGER_G1, "-XX:TieredStopAtLevel=1")


@long
@pytest.mark.parametrize("release, collector", cases((*GENERATIONAL, "Z", "Shenandoah"), []))
def test_a_longer_leak_in_tomcat(release, collector, tmp_path):
    options = collector_options(collector)
    with warm_jvm(release, *options):
        pass
    leak_in_tomcat(release, tmp_path, 30, (), *options, "-Xmx128m" if collector in ("Z", "Shenandoah") else "-Xmx72m")


@pytest.mark.parametrize("through", ["", pytest.param("env", marks=long)])
def test_a_command(through):
    command = shlex.join(map(str, (*java_command(21), "Leaky", 4, 4)))
    result = sonde("leaks", "--json", *DENSE, "--error-exitcode", 3, "-c", f"{through} {command}", status=3)
    heap = heap_of(last_report(result.stdout))
    assert growing(heap) == [stack_at(heap, "session")]
    assert [frame["function"] for frame in growing(heap)[0]["frames"]] == ["Leaky.step", "Leaky.run", "Leaky.main"]
    assert "-Xmx128m" in result.stderr and "agentpath" not in result.stderr


def test_selected_jvms_now_and_later():
    with cgroup() as group, Jvm(17, prefix=tuple(in_cgroup(group))) as first:
        with Process(SONDE, "leaks", "--json", *DENSE, "--name", "Driver", "--cgroup", group) as tracker:
            tracker.wait_for("tracking the selected", "stderr")
            with Jvm(11, prefix=tuple(in_cgroup(group))) as second:
                wait_until(lambda: "java-samples" in second.maps())
                for jvm in (first, second):
                    jvm.call("Leaky run 1 100 1")
                    jvm.call("Leaky collect")
                heap = finish(tracker)
    assert {pid for stack in heap["stacks"] if stack["type"] == "Leaky$Session" for pid in stack["pids"]} == {first.pid, second.pid}


def test_short_lived_threads_put_the_error_in_doubt():
    with Jvm(11) as jvm, attached(jvm.pid, *MANAGED) as tracker:
        jvm.call("Leaky onNewThreads 400")
        assert "short-lived threads" in finish(tracker)["caveat"]


def weak_references(jvm):
    return int(re.search(r"weak refs: (\d+)", jcmd(17, jvm.pid, "Thread.print"))[1])


def test_beside_other_tracers_and_after_a_kill():
    with warm_jvm(17) as jvm:
        before = weak_references(jvm)
        with (
            attached(jvm.pid, *DENSE) as killed,
            attached(jvm.pid, "--sample-bytes", "64k") as both_heaps,
            tracing(count_script("Leaky:run:"), "-p", jvm.pid) as probes,
            Process(SONDE, "profile", "--alloc", "-p", jvm.pid) as profile,
        ):
            profile.wait_for("Ctrl-C", "stderr")
            jvm.call("Leaky run 2 4 1")
            assert weak_references(jvm) > before + 50
            killed.popen.kill()
            assert counts(probes.interrupt().stdout) == paired("Leaky.run", 1)
            sessions = int(jvm.call("Leaky run 2 4 1"))
            jvm.call("Leaky collect")
            assert "Leaky.step" in profile.interrupt().stdout
            report = last_report(both_heaps.interrupt().stdout)
        assert is_near(stack_at(heap_of(report), "session"), sessions * SESSION_BYTES)
        assert report["tracker"] == "agent" and report["bytes"] < 4e6, "the Java heap's mappings are not counted again"
        assert "java-samples" not in jvm.maps() and weak_references(jvm) == before


def test_the_sampler_is_given_back_and_another_profiler_may_have_it():
    rival = program("java/rival_sampler.c", "-shared", "-fPIC", name="librival.so")
    with Jvm() as jvm:
        with attached(jvm.pid, *MANAGED):
            assert "return code: 98" in jcmd(17, jvm.pid, "JVMTI.agent_load", rival)
        wait_until(lambda: "java-samples" not in jvm.maps())  # sonde was killed
        assert "return code: 0" in jcmd(17, jvm.pid, "JVMTI.agent_load", rival)
        assert "another agent" in sonde("leaks", *MANAGED, "-p", jvm.pid, status=1).stderr


def test_samples_are_spread_out_when_they_would_cost_too_much():
    with warm_jvm(17) as jvm, attached(jvm.pid, *MANAGED, "--interval", "100ms") as tracker:
        jvm.call("Leaky run 25 100000 0")
        result = tracker.interrupt()
    assert max(heap_of(json.loads(line))["sample_bytes"] for line in result.stdout.splitlines()) > 512 << 10


@pytest.mark.parametrize("release", [21, pytest.param(25, marks=long)])
def test_the_lasting_cost_to_virtual_threads_is_told_when_it_applies(release):
    def is_told(jvm):
        return "virtual threads" in sonde("leaks", *MANAGED, "--duration", "1ms", "-p", jvm.pid).stderr

    with Jvm(release) as without, Jvm(release) as using:
        without.call("Leaky onNewThreads 1")
        using.call("Leaky onVirtualThreads 1")
        assert [is_told(without), is_told(using), is_told(using)] == [False, True, False]


@long
@pytest.mark.parametrize("release", [21, 25])
def test_virtual_threads(release):
    with warm_jvm(release) as jvm, attached(jvm.pid, *DENSE) as tracker:
        sessions = int(jvm.call("Leaky onVirtualThreads 10000"))
        jvm.call("Leaky collect")
        leak = stack_at(finish(tracker), "session")
    assert is_near(leak, sessions * SESSION_BYTES) and "VirtualThread.run" in str(leak["frames"])


@long
def test_a_command_that_is_not_the_java_program(tmp_path):
    command = f"{jdk(17)}/bin/javac -J-Xmn4m -d {tmp_path} {PROGRAMS}/java/Leaky.java"
    assert "com.sun.tools.javac" in sonde("leaks", *DENSE, "-c", command).stdout
    assert "--heap managed" in sonde("leaks", "--sample", "-c", command).stderr


def test_a_sonde_that_is_stopped_holds_nothing_up_and_counts_what_it_missed():
    with warm_jvm(17) as jvm, attached(jvm.pid, *DENSE) as tracker:
        tracker.popen.send_signal(signal.SIGSTOP)
        jvm.call("Leaky run 1 100 1")
        tracker.popen.send_signal(signal.SIGCONT)
        (heap,) = last_report(tracker.interrupt().stdout)["managed"]
    assert 500 < heap["drops"]["samples"] < 2000  # of 3,300, with room for 2,048


@pytest.mark.parametrize(
    "release, options, reason", [(8, (), "takes JDK 11 or later"), (17, ("-XX:+DisableAttachMechanism",), "DisableAttachMechanism")]
)
def test_a_jvm_that_cannot_be_sampled(release, options, reason):
    with Jvm(release, *options) as jvm:
        assert reason in sonde("leaks", *MANAGED, "-p", jvm.pid, status=1).stderr
        result = sonde("leaks", "-p", jvm.pid, "--duration", "10ms")
    assert reason in result.stderr and "Outstanding after" in result.stdout
