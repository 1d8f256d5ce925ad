"""--name, --unit, --cgroup and --container, and sonde ps."""

import json
import os
import shutil
import signal
import uuid
from contextlib import ExitStack

import pytest
from support.fleet import Listening, Service, cgroup, container, first_pid, in_cgroup, service_program, unique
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
