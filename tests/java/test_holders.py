"""`sonde leaks --holders` on a Java heap."""

import shlex
import time
from random import Random

import pytest
from support.harness import SONDE, Process, run, sonde, wait_until
from support.java_holders import call, holding_jvm, paths, search, total
from support.jvm import Jvm, java_command, jdk
from support.leak_reports import attached, last_report

SESSIONS = 10_000
EACH = 1000
MAP = "Held$Registry.sessions -> HashMap"
WIDE = "-XX:-UseCompressedOops"
COMPACT = "-XX:+UseCompactObjectHeaders"
G1, PARALLEL, SERIAL, SHENANDOAH, Z = (f"-XX:+Use{name}GC" for name in ("G1", "Parallel", "Serial", "Shenandoah", "Z"))
# Without these a histogram has objects that are not strongly reachable.
EXACT = ("-XX:SoftRefLRUPolicyMSPerMB=0", "-XX:MarkSweepDeadRatio=0", "-Xshare:off")
ALWAYS_MOVING = ("-XX:+UnlockDiagnosticVMOptions", "-XX:ShenandoahGCHeuristics=aggressive")
QUICK = [
    (8, PARALLEL),
    (11, G1, WIDE),
    (17, Z),
    (17, SHENANDOAH, *ALWAYS_MOVING),
    (21, SERIAL, "-XX:ObjectAlignmentInBytes=16"),
    (25, G1, COMPACT),
    (25, Z, "-XX:ZFragmentationLimit=0"),
]
EVERY = [
    *((release, gc, *wide) for release in (8, 11, 17, 21, 25) for gc in (G1, PARALLEL, SERIAL) for wide in ((), (WIDE,))),
    *((release, SHENANDOAH, *wide) for release in (17, 21, 25) for wide in ((), (WIDE,))),
    *((25, gc, COMPACT) for gc in (PARALLEL, SERIAL, Z)),
    (25, SHENANDOAH, COMPACT, *ALWAYS_MOVING),
    (8, "-XX:+UseConcMarkSweepGC"),
    (11, "-XX:+UnlockExperimentalVMOptions", Z),
    (17, G1, "-XX:-UseCompressedClassPointers"),
    (17, G1, "-XX:HeapBaseMinAddress=40g"),
    (21, Z),
    (21, Z, "-XX:+ZGenerational"),
    (25, SHENANDOAH, "-XX:ShenandoahGCMode=generational"),
]
JVMS = [*QUICK, *(pytest.param(jvm, marks=pytest.mark.long) for jvm in EVERY if jvm not in QUICK)]


def name_of(jvm):
    return "".join(map(str, jvm)).replace("XX:", "").replace("+Use", "")


def histogram(release, pid):
    """Bytes and objects by class."""
    rows = (line.split() for line in run(jdk(release) / "bin/jcmd", pid, "GC.class_histogram").stdout.splitlines())
    return {row[3]: (int(row[2]), int(row[1])) for row in rows if len(row) > 3 and row[0].endswith(":")}


def objects_at(found, ending):
    return [objects for path, (_, objects) in found.items() if path.endswith(ending)]


@pytest.mark.parametrize("jvm", JVMS, ids=name_of)
def test_each_object_is_found_on_its_path_while_the_collector_moves_it(jvm):
    with holding_jvm(*jvm) as target:
        call(target, f"sessions {SESSIONS}")
        call(target, "plant")
        still = paths(search(target.pid, "--allow-pause")[0])
        call(target, "churn 20000")
        heap, said = search(target.pid, "--allow-pause")
        rounds = call(target, "rounds")
        wait_until(lambda: call(target, "rounds") != rounds)
    moving = paths(heap)
    assert ("to copy it" in said) == (Z not in jvm) and "was stopped for" in said
    assert heap["drops"]["references"] == heap["drops"]["searches"] == 0
    for found in (still, moving):
        assert found[MAP] == still[MAP]
        assert found[MAP][1] == 3 + 8 * SESSIONS, "with the table and a view"
        assert found[f"{MAP} -> Held$Session -> avatar: byte[]"][1] == SESSIONS
        assert found[f"{MAP} -> Held$Session -> notes: ArrayList -> HashMap"][1] == SESSIONS
        assert found["Held.chain -> Held$Link -> next: Held$Link"][1] == EACH - 1
        local_map = "thread worker-* -> Thread -> threadLocals: ThreadLocal$ThreadLocalMap"
        assert found[f"{local_map} -> Object[] -> Held$InThreadLocal"][1] == 2 * EACH
        assert found["locals of thread holder\\x1b -> Object[] -> Held$InLocal"][1] == EACH
        assert objects_at(found, "Held$InVirtualThread") == [EACH] * (jvm[0] >= 21)
        assert found["Held.further -> Object[][] -> Object[] -> Held$AlsoWeak"][1] == EACH
        assert not [path for path in found if "Held$Only" in path]
        assert 100_000 < found["Held$Plugin.state"][0] < 100_100, "the second loader is garbage"
        assert 50_000 < found["Held.forgotten -> Held$Plugin -> class: Class -> Held$Plugin.state"][0] < 50_100
        assert 30_000 < found["Held$Library.state"][0] < 30_100, "another loader has used it"
    assert still["(waiting for a finalizer) -> Held$Finalizable"][1] in (EACH - 1, EACH)


@pytest.mark.long
@pytest.mark.parametrize("collector", [SERIAL, PARALLEL, G1])
def test_no_copy_is_made_in_the_middle_of_a_collection(collector):
    """This JVM is compacting for most of the time."""
    with holding_jvm(17, collector, "-XX:MarkSweepDeadRatio=0") as target:
        call(target, f"sessions {10 * SESSIONS}")
        call(target, "churn 30000")
        for _ in range(8):
            heap, _ = search(target.pid)
            assert (paths(heap)[MAP][1], heap["drops"]["references"]) == (3 + 50 * SESSIONS, 0)


@pytest.mark.parametrize("jvm", [(17, SERIAL), (25, PARALLEL, COMPACT)], ids=name_of)
def test_totals_agree_with_a_class_histogram(jvm):
    with holding_jvm(*jvm, *EXACT) as target:
        call(target, f"sessions {SESSIONS}")
        call(target, "plant")
        histogram(jvm[0], target.pid)  # the first leaves what has just become unreachable
        heap, _ = search(target.pid)
        classes = histogram(jvm[0], target.pid)
    found = paths(heap)
    session = f"{MAP} -> Held$Session"
    fields = [size for path, (size, _) in found.items() if path.rpartition(" -> ")[0] == session]
    assert found[session][0] - sum(fields) == classes["Held$Session"][0]
    assert found["Held.chain"] == classes["Held$Link"]
    for ours, theirs in zip(total(heap), map(sum, zip(*classes.values()))):
        assert ours == pytest.approx(theirs, rel=0.005)


@pytest.mark.parametrize("kind", ["ZGC", "shared file"])
def test_a_shared_heap_needs_leave_to_pause(kind, tmp_path):
    with holding_jvm(17, Z if kind == "ZGC" else f"-XX:AllocateHeapAt={tmp_path}") as target:
        refused = sonde("leaks", "-p", target.pid, "--holders", status=1)
    assert "can't be copied safely" in refused.stderr and kind in refused.stderr
    assert "Add --allow-pause to search it in place, which stops it for about" in refused.stderr


@pytest.mark.parametrize("kills", [3, pytest.param(40, marks=pytest.mark.long)])
@pytest.mark.parametrize("collector, notice", [(G1, None), (Z, "in place")])
def test_a_jvm_outlives_a_sonde_that_is_killed_in_its_search(collector, notice, kills):
    chance = Random(kills)
    with holding_jvm(17, collector) as target:
        call(target, f"sessions {SESSIONS}")
        call(target, "churn 20000")
        for _ in range(kills):
            with attached(target.pid, "--heap", "managed", "--holders", "--allow-pause", "--duration", "1ms") as tracker:
                if notice:  # a copy is announced only at the start, and follows it at once
                    tracker.wait_for(notice, "stderr")
                time.sleep(chance.uniform(0, 0.15) ** 2)
                tracker.popen.kill()
            rounds = call(target, "rounds")
            wait_until(lambda: call(target, "rounds") != rounds)
        assert paths(search(target.pid, "--allow-pause")[0])[MAP][1] == 3 + 5 * SESSIONS


def test_a_jvm_that_takes_no_agent_is_searched():
    with holding_jvm(17, "-XX:+DisableAttachMechanism") as target:
        call(target, f"sessions {SESSIONS}")
        heap, said = search(target.pid)
    assert "DisableAttachMechanism" in said and paths(heap)[MAP][1] == 2 + 5 * SESSIONS


@pytest.mark.parametrize("jvm", [(17, G1), *(pytest.param(jvm, marks=pytest.mark.long) for jvm in QUICK[1:])], ids=name_of)
def test_samples_get_their_holders_and_garbage_is_told_from_a_leak(jvm):
    with Jvm(*jvm, "-Xmx400m", "-Xms400m") as target:
        with attached(target.pid, "--heap", "managed", "--sample-bytes", "32k", "--holders", "--allow-pause") as tracker:
            sessions = int(target.call("Leaky run 3 3 1"))
            (heap,) = last_report(tracker.interrupt().stdout)["managed"]
    stacks = {stack["type"]: stack for stack in reversed(heap["stacks"])}
    leak, cache = stacks["Leaky$Session"], stacks["byte[]"]
    assert (leak["verdict"], leak["held_by"]) == ("growing", ["Leaky.sessions", "ArrayList", "Leaky$Session"])
    assert (cache["verdict"], cache["held_by"]) == ("steady", ["Leaky.cache", "byte[][]", "byte[]"])
    assert paths(heap)[" -> ".join(leak["held_by"])][1] == sessions, "samples do not count a second time"


@pytest.mark.parametrize("heaps", ["all", pytest.param("managed", marks=pytest.mark.long)])
def test_a_command_is_searched_before_it_is_ended(heaps, tmp_path):
    command = shlex.join(map(str, (*java_command(17), "Driver")))
    with Process(SONDE, "leaks", "--json", "--heap", heaps, "--holders", "-o", tmp_path / "report", "-c", command) as tracker:
        tracker.wait_for("ready")
        tracker.send("Leaky run 1 100 1")
        tracker.wait_for("2000")
        tracker.popen.terminate()
        tracker.popen.wait(60)  # with its input open, or the command would exit first
    (heap,) = last_report((tmp_path / "report").read_text())["managed"]
    assert paths(heap)["Leaky.sessions -> ArrayList -> Leaky$Session"][1] == 2000


def test_a_command_that_has_exited_has_no_holders():
    result = sonde("leaks", "--heap", "managed", "--holders", "-c", shlex.join(map(str, (*java_command(17), "-version"))))
    assert "its JVM has exited" in result.stderr and "1 JVMs were not searched" in result.stdout
