"""Each JDK as it is deployed: old ones, every collector, and with class data sharing."""

import json

import pytest
from support.harness import SONDE, Process, make_once, run, sonde, tracing
from support.jvm import ALL_RELEASES, Jvm, classes, count_script, counts, java_command, jdk, mixed_counts, paired, traced_counts

QUICK = [(8, "Parallel"), (11, "Serial"), (21, "Shenandoah")]
LONG = [(8, "Serial"), (8, "G1"), (8, "ConcMarkSweep"), (11, "G1"), (17, "Serial"), (17, "Shenandoah"), (21, "Serial"),
        (25, "Serial"), (25, "Shenandoah")]
# JDK 8 has no one option that scales these.
EAGER = (
    *("-Xbatch", "-XX:Tier3InvocationThreshold=50", "-XX:Tier3MinInvocationThreshold=20"),
    *("-XX:Tier4InvocationThreshold=1000", "-XX:Tier4MinInvocationThreshold=200"),
)


@pytest.mark.parametrize("release, collector", [*QUICK, *(pytest.param(*row, marks=pytest.mark.long) for row in LONG)])
def test_probes_and_latency(release, collector):
    with Jvm(release, f"-XX:+Use{collector}GC", *EAGER) as jvm:
        jvm.call("Calls mixed 1 4000 -1")
        assert traced_counts(jvm, "Calls mixed 2 2000 1900", "Calls.Traced::") == mixed_counts(4000)
        with Process(SONDE, "latency", "--json", "--interval", "20ms", "-p", jvm.pid, "Calls.Traced.passesOn") as tracer:
            tracer.read_line()
            jvm.call("Calls mixed 2 2000 -1")
            (row,) = json.loads(tracer.interrupt().stdout.splitlines()[-1])["functions"]
    assert (row["calls"], row["exceptions"]) == (4000, 2000)


@pytest.mark.long
def test_natives_handlers_and_launching_on_jdk_8():
    with Jvm(8, *EAGER) as jvm:
        with tracing(count_script("Natives:many:", "Natives:registered:"), "-p", jvm.pid) as tracer:
            assert jvm.call("Natives run 4000") == "done"
            seen = counts(tracer.interrupt().stdout)
        assert seen == paired("Natives.many", 4000) | paired("Natives.registered", 4000, 1000)
        seen = traced_counts(jvm, "Calls catching 40000", "Calls.Traced:fails:", answer=str(sum(range(0, 40000, 4))))
        assert seen == paired("Calls$Traced.fails", 40000, 10000)
    result = sonde("-q", "-n", count_script("Calls.Traced::"), "-c", " ".join(map(str, java_command(8, "Calls", 2000))))
    assert counts(result.stdout) == mixed_counts(4000) | paired("Calls$Traced.<clinit>", 1)


@pytest.mark.parametrize(
    "release", [release if release == 11 else pytest.param(release, marks=pytest.mark.long) for release in ALL_RELEASES]
)
def test_archived_methods(release):
    """The archive holds the JDK's common classes."""
    folder = classes().parent / f"archive-{release}"
    options = ("-XX:+UnlockDiagnosticVMOptions", f"-XX:SharedArchiveFile={folder}/classes.jsa")

    def dump():
        folder.mkdir()
        run(jdk(release) / "bin/java", "-Xmx128m", *options, "-Xshare:dump", timeout_s=300)

    make_once(folder, dump)
    with Jvm(release, *options, "-Xshare:on", *EAGER) as jvm:
        assert "classes.jsa" in jvm.maps()
        seen = traced_counts(jvm, "Archived run 3000", "java.util.Vector:firstElement:", "java.util.BitSet:flip:")
    assert seen == paired("java.util.Vector.firstElement", 3000) | paired("java.util.BitSet.flip(int)", 3000)
