"""Attaching and leaving: the JVM ends up as it was, whatever becomes of sonde."""

import re
import shutil
import signal
import tempfile
import zipfile
from pathlib import Path

import pytest
from support.harness import Process, program, run, sonde, tracing, wait_until
from support.jvm import RELEASES, Jvm, classes, count_script, counts, jdk, paired, traced_counts

TINY = "Calls.Traced:tiny:"
ANY_PROBE = "java$target:Driver:main:entry"
NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


def changed_code_bytes(jvm):
    """How many bytes of libjvm's code differ from its file."""
    changed = 0
    with open(f"/proc/{jvm.pid}/mem", "rb") as memory:
        for line in jvm.maps().splitlines():
            span, access, offset, _, _, *path = line.split()
            if "x" in access and path and path[0].endswith("libjvm.so"):
                start, end = (int(part, 16) for part in span.split("-"))
                memory.seek(start)
                with open(path[0], "rb") as library:
                    library.seek(int(offset, 16))
                    for _ in range(start, end, 4096):
                        now, then = memory.read(4096), library.read(4096)
                        changed += now != then and sum(a != b for a, b in zip(now, then))
    return changed


def descriptors(jvm):
    return len(list(Path(f"/proc/{jvm.pid}/fd").iterdir()))


def resident_kb(jvm):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{jvm.pid}/status").read_text())[1])


@pytest.mark.parametrize("release", RELEASES)
def test_a_killed_sonde_is_undone_and_another_attaches(release):
    with Jvm(release) as jvm:
        jvm.call("Calls small 1 1000 -1")
        with tracing(count_script(TINY), "-p", jvm.pid) as tracer:
            jvm.call("Calls small 1 1000 -1")
            assert changed_code_bytes(jvm) > 0
            tracer.popen.kill()
        wait_until(lambda: changed_code_bytes(jvm) == 0)
        kept = descriptors(jvm)
        assert traced_counts(jvm, "Calls small 2 1000 -1", TINY) == paired("Calls$Traced.tiny", 2000)
        assert changed_code_bytes(jvm) == 0
        wait_until(lambda: descriptors(jvm) <= kept)
        assert len(set(re.findall(r"\S*sonde-java.so", jvm.maps()))) == 1
        assert not Path(re.search(r"(\S*)/sonde-java.so", jvm.maps())[1]).exists()


def test_two_sondes_each_count_their_own_time():
    tiny, trapping = "Calls$Traced.tiny", "Calls$Traced.trapping"
    with Jvm(17) as jvm:
        jvm.call("Calls small 1 1 -1")
        with tracing(count_script(TINY), "-p", jvm.pid) as first:
            jvm.call("Calls small 1 1000 -1")
            with tracing(count_script(TINY, "Calls.Traced:trapping:"), "-p", jvm.pid) as second:
                jvm.call("Calls small 1 20000 -1")
                assert counts(first.interrupt().stdout) == paired(tiny, 21000)
                jvm.call("Calls small 1 4000 -1")
                both = paired(tiny, 24000) | paired(trapping, 24000)
                assert counts(second.interrupt().stdout) == both
        assert changed_code_bytes(jvm) == 0


def test_a_call_that_began_before_tracing_is_not_half_seen():
    with Jvm(17) as jvm:
        jvm.call("Calls sleeps 1 1")
        with tracing(count_script("Driver:main:", "BufferedReader:readLine():"), "-p", jvm.pid) as t:
            jvm.call("Calls sleeps 1 1")
            jvm.call("Calls sleeps 1 1")
            seen = counts(t.interrupt().stdout)
    assert seen.pop("java.io.BufferedReader.readLine():return") == 1
    assert list(seen) == ["java.io.BufferedReader.readLine():entry"]


def test_a_stopped_sonde_holds_up_class_loading_only_briefly():
    script = count_script("Names.Latecomer:area:entry")
    with Jvm(17) as jvm, tracing(script, "-p", jvm.pid) as tracer:
        tracer.popen.send_signal(signal.SIGSTOP)
        assert jvm.call("Names late") == "2"
        tracer.popen.send_signal(signal.SIGCONT)
        assert "1 classes ran before sonde had made their probes" in tracer.interrupt().stderr


@pytest.mark.parametrize("release", [17, 25])
def test_a_class_that_another_agent_redefines(release, tmp_path):
    with zipfile.ZipFile(tmp_path / "agent.jar", "w") as jar:
        manifest = "Premain-Class: Redefiner\nCan-Retransform-Classes: true\n"
        jar.writestr("META-INF/MANIFEST.MF", manifest)
    with Jvm(release, f"-javaagent:{tmp_path}/agent.jar") as jvm:
        jvm.call("Calls small 1 1 -1")
        assert traced_counts(jvm, "Redefiner run 3 5000", TINY) == paired("Calls$Traced.tiny", 15000)
        assert jvm.call("Redefiner run 1 5000") == "done"


@pytest.fixture
def open_classes():
    """The classes, where any user can read them, and where a private /tmp does not hide them."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        Path(folder).chmod(0o755)
        yield shutil.copytree(classes(), Path(folder) / "classes")


def child_of(process):
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


def test_another_user(open_classes):
    with Jvm(17, "-cp", open_classes, prefix=NOBODY, cwd="/") as jvm:
        jvm.call("Calls small 1 1 -1")
        for _ in range(2):
            seen = traced_counts(jvm, "Calls small 1 100 -1", TINY)
            assert seen == paired("Calls$Traced.tiny", 100)


@pytest.mark.parametrize(
    "user, mounts",
    [
        ((), "mount -t tmpfs none /tmp"),
        ((*NOBODY, "unshare", "--map-root-user"), "mount -t tmpfs -o noexec none /tmp"),
        # No folder may hold code: /tmp is as Kubernetes makes it.
        ((), "mount -t tmpfs -o mode=777 none /tmp && mount -t tmpfs -o noexec none /dev/shm"
             " && mount --bind -o ro /var/tmp /var/tmp"),
        # Nor here, where another user owns the only folder that allows it.
        ((), "mount -t tmpfs -o uid=4321 none /tmp && mount -t tmpfs -o noexec none /dev/shm"
             " && mount --bind -o ro /var/tmp /var/tmp"),
    ],
    ids=["plain", "rootless", "locked", "foreign"],
)
def test_a_container(open_classes, user, mounts):
    namespaces = ("unshare", "--pid", "--mount", "--net", "--ipc", "--fork", "--mount-proc")
    if run(*user, *namespaces, "true", status=None).returncode != 0:
        pytest.skip("namespaces cannot be made here")
    prefix = (*user, *namespaces, "sh", "-c", f'{mounts} && exec "$@"', "sh")
    with Jvm(17, "-cp", open_classes, prefix=prefix, cwd="/") as jvm:
        jvm.call("Calls small 1 1 -1")
        for _ in range(2):
            with tracing(count_script(TINY), "-p", child_of(jvm)) as tracer:
                jvm.call("Calls small 1 100 -1")
                assert counts(tracer.interrupt().stdout) == paired("Calls$Traced.tiny", 100)
        maps = Path(f"/proc/{child_of(jvm)}/maps").read_text()
    assert ("/memfd:sonde-java" in maps) == ("/var/tmp" in mounts)


def test_a_script_that_becomes_a_jvm(tmp_path):
    script = tmp_path / "start"
    script.write_text(f"#!/bin/sh\nexec {jdk(17)}/bin/java -XX:-UsePerfData -cp {classes()} Driver\n")
    script.chmod(0o755)
    with tracing(count_script("Calls:pause:"), "-c", script) as tracer:
        tracer.wait_for("ready")
        tracer.wait_for("has become a JVM", "stderr")
        tracer.send("Calls sleeps 3 1")
        tracer.wait_for("done")
        assert counts(tracer.finish().stdout) == paired("Calls.pause", 3)


def assert_refused(jvm, words):
    assert words in sonde("-n", ANY_PROBE, "-p", jvm.pid, status=1).stderr
    assert "sonde-java.so" not in jvm.maps()
    assert jvm.call("Calls sleeps 1 1") == "done"  # a SIGQUIT would have printed threads first


@pytest.mark.parametrize(
    "release, option",
    [
        (17, "-XX:+DisableAttachMechanism"),
        (17, "-XX:+DTraceMethodProbes"),
        (21, "-XX:-EnableDynamicAgentLoading"),
    ],
)
def test_refused_options(release, option):
    with Jvm(release, option) as jvm:
        assert_refused(jvm, option)


def test_a_stripped_jvm_is_refused(tmp_path):
    library = jdk(17) / "lib/server/libjvm.so"
    run("strip", "-o", tmp_path / "libjvm.so", library)
    swap = ("unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"')
    run("objcopy", "--remove-section=.note.gnu.build-id", "--remove-section=.gnu_debuglink", tmp_path / "libjvm.so")
    with Jvm(17, prefix=(*swap, tmp_path / "libjvm.so", library)) as jvm:
        assert_refused(jvm, "has no symbol table")


def test_another_compiler_is_refused():
    # This build has no Graal to start, so nothing may become hot.
    options = ("-XX:+UnlockExperimentalVMOptions", "-XX:+UseJVMCICompiler", "-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,*.*")
    with Jvm(17, *options) as jvm:
        assert_refused(jvm, "compiles with Graal")


def test_another_vm_is_refused():
    library = program("java/natives.c", "-shared", "-fPIC", name="libjvm.so")
    with Process("cat", env={"LD_PRELOAD": str(library)}) as other:
        other.send("ready")
        other.wait_for("ready")
        assert "not a 64-bit HotSpot" in sonde("-n", ANY_PROBE, "-p", other.pid, status=1).stderr


def test_what_is_no_jvm_is_refused():
    with Process("cat") as other:
        assert "is not a JVM" in sonde("-n", ANY_PROBE, "-p", other.pid, status=1).stderr


def test_a_jvm_without_signals_is_attached():
    with Jvm(17, "-Xrs") as jvm:
        jvm.call("Calls sleeps 1 1")
        assert traced_counts(jvm, "Calls sleeps 2 1", "Calls:pause:") == paired("Calls.pause", 2)


def test_the_jvms_own_probes():
    script = 'hotspot$target:::gc-begin { @["collections"] = count(); } END { printa("%s %@d", @); }'
    with Jvm(17, "-XX:+UseParallelGC") as jvm, tracing(script, "-p", jvm.pid) as tracer:
        jvm.call("Names reload 5")
        assert counts(tracer.interrupt().stdout) == {"collections": 5}


@pytest.mark.long
def test_an_untested_release_is_refused():
    with Jvm(20) as jvm:
        assert "runs JDK 20" in sonde("-n", ANY_PROBE, "-p", jvm.pid, status=1).stderr


def cycle(jvm, count):
    """Attach and leave while the JVM is busy. Every fourth sonde is killed."""
    script = 'java$target:Load:small:entry /!seen/ { seen = 1; printf("seen\\n"); }'
    for number in range(count):
        with tracing(script, "-p", jvm.pid) as tracer:
            tracer.wait_for("seen")
            if number % 4 == 0:
                tracer.popen.kill()
            else:
                assert tracer.interrupt().stderr == ""
    wait_until(lambda: changed_code_bytes(jvm) == 0)


@pytest.mark.parametrize("release", RELEASES)
def test_counts_are_exact_after_cycles_under_load(release):
    with Jvm(release) as jvm:
        jvm.call("Load start")
        cycle(jvm, 3)
        script = """java$target:Load:mark:entry { self->is_marked = 1; }
            java$target:Load:small:return /self->is_marked/ { @ = count(); }"""
        with tracing(script, "-p", jvm.pid) as tracer:
            jvm.call("Load stop")
            assert int(tracer.interrupt().stdout) == 4 * 20_000


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("release", RELEASES)
def test_200_cycles_leave_size_and_speed_alone(release):
    with Jvm(release, "-Xms128m", "-XX:+AlwaysPreTouch") as jvm:
        jvm.call("Load start")
        before = float(jvm.call("Load fastest 2000"))
        cycle(jvm, 100)
        halfway = resident_kb(jvm), len(jvm.maps().splitlines()), descriptors(jvm)
        cycle(jvm, 100)
        end = resident_kb(jvm), len(jvm.maps().splitlines()), descriptors(jvm)
        after = float(jvm.call("Load fastest 2000"))
    print(f"JDK {release}: {before} ns, then {after} ns; kB, maps and files {halfway}, then {end}")
    assert end[0] - halfway[0] < 4096 and end[1] - halfway[1] < 10 and end[2] - halfway[2] < 3
    assert after < before * 1.1
