"""--name, --unit, --cgroup and --container, and sonde ps."""

import json
import os
import shutil
import signal
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.fleet import Listening, Service, born_ns, cgroup, container, first_pid, in_cgroup, service_program, unique
from support.harness import PROGRAMS, SONDE, Process, run, sonde, tracing, wait_until
from support.jvm import DEBIAN_RELEASE, MODEST, compile_java, jdk


def calls(result):
    assert result.returncode == 0, result.stderr
    return sum(row["calls"] for row in json.loads(result.stdout.splitlines()[-1])["functions"])


def listed(*selection):
    return {row["pid"]: row for row in map(json.loads, sonde("ps", "--json", *selection).stdout.splitlines())}


def java(*options):
    """The option that is not a class shows that the parser skips values."""
    classes = compile_java(PROGRAMS / "fleet/Service.java")
    return [jdk(DEBIAN_RELEASE) / "bin/java", *MODEST, *options, "-cp", classes, "fleet.Service"]


def test_a_script_covers_every_match_now_and_later(tmp_path):
    path, other = service_program(tmp_path), service_program(tmp_path)
    script = """pid$target::handle:entry { @a["calls"] = count(); }
                syscall::getpgid:entry /pid == $target/ { @b["system"] = count(); }"""
    with Service(path) as first, Service(other) as stranger, tracing(script, "--name", path.name[:-1] + "?") as tracer:
        first.serve(1)
        stranger.serve(1000)
        with Service(path) as second:
            assert "were missed" in tracer.wait_for(f"tracing pid {second.pid} ", "stderr")
            second.serve(20)
        first.finish()
        with Service(path) as third:
            tracer.wait_for(f"tracing pid {third.pid} ", "stderr")
            third.serve(300)
        result = tracer.interrupt()
    assert result.stdout.split() == ["calls", "321", "system", "321"]
    assert "2 processes ran before their probes were ready" in result.stderr


def test_a_restart_loses_just_the_calls_in_the_gap_that_is_reported(tmp_path):
    """Each call has a number, so the very calls that were missed are known."""
    path = service_program(tmp_path)
    script = "pid$target::handle:entry { @[arg0] = count(); }"
    with Service(path), Listening("-q", "-n", 'BEGIN { printf("live\\n"); }', "-n", script, "--name", path.name) as tracer:
        tracer.wait_for("live")
        with Service(path) as restarted:
            starts = []
            while not (gap_s := tracer.metrics()["sonde_unobserved_seconds_total"]):
                starts += [restarted.serve(1, len(starts) + more)[0][0] for more in range(20)]
            gap_end_ns, told_ns = born_ns(restarted.pid) + gap_s * 1e9, time.monotonic_ns()
            starts += [restarted.serve(1, len(starts) + more)[0][0] for more in range(20)]
        seen = sorted(tuple(map(int, line.split())) for line in tracer.interrupt().stdout.splitlines() if line)
    missed = len(starts) - len(seen)
    assert seen == [(number, 1) for number in range(missed, len(starts))]
    assert all(start < gap_end_ns for start in starts[:missed]) and gap_end_ns < told_ns


def test_a_process_too_brief_for_probes_counts_as_unobserved(tmp_path):
    path = service_program(tmp_path)
    with Service(path), Listening("latency", "--name", path.name, "handle") as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        with Service(path) as brief:
            wait_until(lambda: tracer.metrics()["sonde_targets"] == 2)
            brief.serve(1, 10000)
        wait_until(lambda: tracer.metrics()["sonde_targets"] == 1)
        metrics = tracer.metrics()
    assert metrics["sonde_late_processes_total"] == 1 and metrics["sonde_unobserved_seconds_total"] > 0.01


def test_the_probes_of_a_dead_process_are_freed_after_its_last_record(tmp_path):
    """That shows in their ids, which later probes get. The first process is kept."""
    path, lines = service_program(tmp_path), []
    script = 'pid$target::handle:entry { printf("%d %s %d\\n", id, probeprov, pid); @[probeprov] = count(); }'

    def has_reused_an_id():
        with Service(path) as service:
            tracer.wait_for(f"tracing pid {service.pid} ", "stderr")
            service.serve(1)
        lines.append(tracer.read_line().split())
        return len({number for number, _, _ in lines}) < len(lines)

    with Service(path), tracing(script, "--name", path.name) as tracer:
        wait_until(has_reused_an_id, 20)
        totals = tracer.interrupt().stdout.split()
    assert all(provider == f"pid{pid}" for _, provider, pid in lines)
    assert dict(zip(totals[::2], totals[1::2])) == {provider: "1" for _, provider, _ in lines}


def test_fast_names_a_later_process_that_it_leaves_out(tmp_path):
    path = service_program(tmp_path)
    with Service(path) as first, Listening("latency", "--json", "--fast", "--name", path.name, "handle") as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        with Service(path) as later:
            assert "without --fast" in tracer.wait_for(f"going on without pid {later.pid}", "stderr")
            later.serve(100)
        first.serve(3)
        assert tracer.metrics()["sonde_refused_processes_total"] == 1
        result = tracer.interrupt()
    assert calls(result) == 3 and "1 of the selected processes could not be traced" in result.stderr


TASKS = "/run/containerd/io.containerd.runtime.v2.task"
STORAGE = "containers/storage/overlay-containers"
SPECIFICATION = {"ociVersion": "1.1.0", "process": {"rlimits": [{"type": "RLIMIT_CORE", "hard": 2**64 - 1, "soft": 0}]}}
PODMAN = [{"id": "0" * 64, "names": ["other"]}, {"id": "@ID@", "names": ["web"]}]
ENGINES = {
    "docker": ("docker-@ID@.scope", "/var/lib/docker/containers/@ID@/config.v2.json", {"ID": "@ID@", "Name": "/web"}),
    "containerd": ("cri-containerd-@ID@.scope", f"{TASKS}/k8s.io/@ID@/config.json",
                   {**SPECIFICATION, "annotations": {"io.kubernetes.cri.container-name": "web"}}),
    "nerdctl": ("@ID@", f"{TASKS}/default/@ID@/config.json", {**SPECIFICATION, "annotations": {"nerdctl/name": "web"}}),
    "cri-o": ("crio-@ID@.scope", f"/run/{STORAGE}/@ID@/userdata/config.json",
              {**SPECIFICATION, "annotations": {"io.kubernetes.container.name": "web"}}),
    "podman": ("libpod-@ID@.scope", f"/var/lib/{STORAGE}/containers.json", PODMAN),
    "podman --rm": ("libpod-@ID@.scope", f"/var/lib/{STORAGE}/volatile-containers.json", PODMAN),
}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_name_comes_from_the_files_of_an_engine(engine, tmp_path):
    engine_id = uuid.uuid4().hex * 2
    scope, file, state = json.loads(json.dumps(ENGINES[engine]).replace("@ID@", engine_id))
    with_file = 'mount -t tmpfs none /run && mount -t tmpfs none /var/lib && mkdir -p "${0%/*}" && cat > "$0" && exec "$@"'

    def named(contents, *selection):
        (tmp_path / "state").write_text(contents)
        with open(tmp_path / "state") as stdin:
            words = (SONDE, "ps", "--json", "--cgroup", group, *selection)
            rows = map(json.loads, run("unshare", "--mount", "sh", "-c", with_file, file, *words, stdin=stdin).stdout.splitlines())
        return [(row["pid"], row["container_id"], row["container_name"] or "") for row in rows]

    with cgroup(scope) as group, Service(*in_cgroup(group, service_program(tmp_path))) as service:
        assert named(json.dumps(state), "--container", "web") == [(service.pid, engine_id, "web")]
        assert named(json.dumps(state), "--container", "we", "--container", "other") == []
        assert named(json.dumps(state)[:-3]) == [(service.pid, engine_id, "")]


@pytest.mark.parametrize("language", ["java", "php"])
def test_a_runtime_that_comes_later_gets_its_agent(language):
    command = java() if language == "java" else ["php", "-n", PROGRAMS / "fleet/service.php"]
    name = "fleet.Service.handle" if language == "java" else "\\handle"
    with cgroup() as group, Process(SONDE, "latency", "--json", "--cgroup", group, name) as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        for count in (7, 50):
            with Service(*in_cgroup(group, *command)) as service:
                tracer.wait_for(f"tracing pid {service.pid} ", "stderr")
                service.serve(count)
                assert service.finish().returncode == 0
        assert calls(tracer.interrupt()) == 57


def test_a_runtime_that_a_running_launcher_starts_later_is_said_to_be_left_out():
    twice = '"$@"; "$@"; exit'
    with Service("sh", "-c", twice, "sh", "php", "-n", PROGRAMS / "fleet/service.php") as launcher:
        (first,) = map(int, Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split())
        with Process(SONDE, "latency", "--json", "-p", launcher.pid, "\\handle") as tracer:
            tracer.wait_for("Ctrl-C", "stderr")
            launcher.serve(3)
            os.kill(first, signal.SIGKILL)
            launcher.wait_for("ready")
            assert f"pid {first} " not in tracer.wait_for("gets no php probes", "stderr")
            assert calls(tracer.interrupt()) == 3


def test_a_jvm_goes_by_its_class_and_one_that_refuses_is_left_out():
    with cgroup() as group, ExitStack() as stack:
        closed, usual = (stack.enter_context(Service(*in_cgroup(group, *java(f"-XX:{sign}DisableAttachMechanism")))) for sign in "+-")
        selection = ("--cgroup", group, "--name", "Service")
        rows = listed(*selection)
        assert (rows[usual.pid]["name"], rows[usual.pid]["runtime"]) == ("fleet.Service", "java")
        assert rows[usual.pid]["version"] == str(DEBIAN_RELEASE)
        assert rows[usual.pid]["probes"]["works"] == "yes"
        assert "DisableAttachMechanism" in rows[closed.pid]["probes"]["reason"]
        with Process(SONDE, "latency", "--json", *selection, "fleet.Service.handle") as tracer:
            assert "DisableAttachMechanism" in tracer.wait_for(f"going on without pid {closed.pid}", "stderr")
            tracer.wait_for("Ctrl-C", "stderr")
            closed.serve(100)
            usual.serve(3)
            assert calls(tracer.interrupt()) == 3


def test_units_cgroups_and_ids_choose_only_their_own(tmp_path):
    path, unit, engine_id = service_program(tmp_path), unique(), uuid.uuid4().hex * 2
    with cgroup(f"{unit}.service", f"docker-{engine_id}.scope") as group, cgroup(f"{unit}2.service") as near:
        with Service(*in_cgroup(group, path)) as inside, Service(*in_cgroup(near, path)):
            as_in_proc = "/".join(group.parts[-3:-1])
            for selection in (("--unit", unit), ("--unit", f"{unit}.service"), ("--cgroup", f"{group.parent}/"),
                              ("--cgroup", as_in_proc), ("--container", engine_id[:12])):
                assert list(listed(*selection)) == [inside.pid], selection
                seen = json.loads(sonde("stacks", "--json", *selection).stdout)["groups"]
                assert {thread["pid"] for each in seen for thread in each["threads"]} == {inside.pid}
            assert "no running process" in sonde("stacks", "--unit", unit, "--name", "other", status=1).stderr
            assert listed("--cgroup", str(group)[:-1]) == listed("--unit", unit, "--name", "other") == {}
            assert len(listed("--unit", unit, "--unit", f"{unit}2")) == 2
            assert engine_id[:12] in sonde("ps", "--unit", unit).stdout.splitlines()[1].split()


def test_a_process_that_is_moved_into_a_cgroup_is_found(tmp_path):
    with cgroup() as group, Service(service_program(tmp_path)) as service:
        with Process(SONDE, "latency", "--json", "--cgroup", group, "handle") as tracer:
            tracer.wait_for("Ctrl-C", "stderr")
            (group / "cgroup.procs").write_text(str(service.pid))
            tracer.wait_for(f"tracing pid {service.pid} ", "stderr")
            service.serve(5)
            assert calls(tracer.interrupt()) == 5


def test_profile_and_leaks_take_in_a_later_process(tmp_path):
    path = service_program(tmp_path)
    with Process(SONDE, "profile", "--folded", "--name", path.name) as profiler, \
            Process(SONDE, "leaks", "--json", "--interval", "100ms", "--name", path.name) as tracker:
        profiler.wait_for("profiling", "stderr")
        tracker.wait_for("tracking", "stderr")
        with Service(path) as service:
            wait_until(lambda: service.serve(1, 30000) and "handle" in tracker.read_line())
            service.serve(1, 200000)
            assert "main" in sonde("stacks", "--name", path.name).stdout
        stacks = profiler.interrupt().stdout.splitlines()
        assert tracker.interrupt().returncode == 0
    assert any(";main;handle" in line for line in stacks)
    assert {line.split(";")[0] for line in stacks} == {path.name}


@pytest.mark.parametrize("compiler, library, pids", [("gcc", "glibc", "host"), ("musl-gcc", "musl", "shared")])
def test_from_a_container_into_another(compiler, library, pids, tmp_path):
    path, name = service_program(tmp_path, compiler), unique("box")
    with container(tmp_path, name, [path]) as command, Service(*command) as service:
        (row,) = listed("--container", name).values()
        assert (row["pid"], row["container_id"], row["version"]) == (first_pid(name), name, library)
        assert listed("--container", name[:-1]) == {}
        selection = ("--container", name) if pids == "host" else ("--name", path.name)
        namespace = pids if pids == "host" else f"/proc/{row['pid']}/ns/pid"
        for words, wanted in ((["latency", "--json", "handle"], '"calls":9,'), (["leaks"], "9 blocks"), (["profile", "--folded", "--hz", "999"], "main;handle")):
            with container(tmp_path, unique("box"), [SONDE, *words, *selection], namespace, True) as inner, Process(*inner) as tracer:
                tracer.wait_for("Ctrl-C", "stderr")
                service.serve(9, 20000)
                result = tracer.interrupt()
            assert wanted in result.stdout and "handle" in result.stdout, result


def test_ps_keeps_a_name_as_text(tmp_path):
    name = unique()
    path = shutil.copy(service_program(tmp_path), tmp_path / f"{name}\x1b\n")
    with Service(path) as service:
        _, line = sonde("ps", "--name", f"{name}*").stdout.splitlines()
    assert line.split() == [str(service.pid), f"{name}\\x1b\\x0a", "-", "native", "glibc", "yes", "yes", "yes"]


@pytest.mark.parametrize("words, message", [
    (("latency", "-p", "java", "f"), "type --name java"),
    (("-p", "java", "-n", "BEGIN"), "type --name java"),
    (("profile", "--name", ""), "can't be empty"),
    (("profile", "--name", "a", "-c", "true"), "give either"),
    (("leaks", "--kernel", "--unit", "a"), "--kernel takes -p"),
])
def test_misuse(words, message):
    assert message in run(SONDE, *words, status=2).stderr


def test_a_description_that_never_matched_is_an_error(tmp_path):
    path = service_program(tmp_path)
    with Service(path):
        result = sonde("--name", path.name, "--duration", "50ms", "-n", "pid$target::handel:entry", status=1)
    assert "pid$target::handel:entry does not match" in result.stderr and "handle:entry" in result.stderr


def test_a_pool_that_daemonizes_is_counted_once_across_a_restart(tmp_path):
    (tmp_path / "page.php").write_text("<?php function handle($n) { return str_repeat('x', $n); } handle(1); handle(2);")
    (tmp_path / "conf").write_text(
        f"[global]\npid={tmp_path}/pid\nerror_log={tmp_path}/log\n"
        f"[www]\nuser=root\nlisten={tmp_path}/socket\npm=static\npm.max_children=2\n"
    )
    request = {"SCRIPT_FILENAME": str(tmp_path / "page.php"), "REQUEST_METHOD": "GET"}

    def serve():
        run("cgi-fcgi", "-bind", "-connect", tmp_path / "socket", env=request)
        return sum(value for series, value in tracer.metrics().items() if "seconds_count" in series)

    with cgroup() as group, Listening("latency", "--cgroup", group, "\\handle") as tracer:
        counted = 0
        for _ in range(2):
            run(*in_cgroup(group, "php-fpm8.2", "-n", "-R", "-y", tmp_path / "conf"))
            try:
                wait_until(lambda before=counted: serve() > before, 15)
                counted = serve()
                assert [serve() for _ in range(3)] == [counted + 2, counted + 4, counted + 6]
                counted += 6
            finally:
                os.kill(int((tmp_path / "pid").read_text()), signal.SIGTERM)
            wait_until(lambda: tracer.metrics()["sonde_targets"] == 0)
