"""Every command follows a target alike, whatever becomes of it (programs/process/lives.c)."""

import json
import os
import re
import shutil
import signal
import time
import uuid
from pathlib import Path

import pytest
from support.harness import SONDE, Process, program, run, sonde, tracing, wait_until
from support.jvm import jdk

ROUNDS = 50
LOADER = "/lib64/ld-linux-x86-64.so.2"
COUNT = 'pid$target::work:entry { @ = count(); } END { printa("\\n%@d\\n", @); }'
ADMISSION = "the first calls may have been missed"


def lives():
    return program("process/lives.c")


def launcher(folder, line):
    path = folder / "start"
    path.write_text(f'#!/bin/sh\ncd "$(dirname "$0")"\n{line}\n')
    path.chmod(0o755)
    return path


def timed_calls(output):
    return sum(function["calls"] for function in json.loads(output.splitlines()[-1])["functions"])


def leaked_blocks(output):
    stacks = json.loads(output.splitlines()[-1])["stacks"]
    return sum(stack["blocks"] for stack in stacks if '"work"' in json.dumps(stack))


def samples(output):
    return sum(int(line.split()[-1]) for line in output.splitlines() if ";work" in line)


# Its arguments, what it says once it is live, and how much work its output shows.
COMMANDS = {
    "script": (["-n", COUNT], "matched", lambda output: int("".join(re.findall(r"^\d+$", output, re.M)) or 0)),
    "latency": (["latency", "--json", "work"], "Ctrl-C", timed_calls),
    "profile": (["profile", "--hz", "2000", "--folded"], "Ctrl-C", samples),
    "leaks": (["leaks", "--json"], "Ctrl-C", leaked_blocks),
}

# The line, whether a launcher script has it, and how many processes work.
STARTED = {
    "env": ("env A=1 nice {} plain", False, 1),
    "loader": (LOADER + " {} plain", False, 1),
    "script-execs": ("exec {} plain", True, 1),
    "script-forks": ("{0} plain; {0} plain; true", True, 2),
    "thread-execs": ("{} thread-execs", False, 1),
    "daemon": ("{} slow daemon", False, 1),
    "main-exits": ("{} main-exits", False, 1),
    "workers": ("{} workers", False, 2),
    "reload": ("{} reload", False, 2),
}
RUNNING = {"thread-execs": 1, "daemon": 1, "main-exits": 1, "workers": 2, "reload": 2}


def check(command, result, workers, is_exact):
    seen = COMMANDS[command][2](result.stdout)
    if command == "script" and workers > 1:
        assert seen == 0 and "$target means that one process" in result.stderr
    elif command == "profile":
        assert seen > 0
    elif is_exact:
        assert seen == workers * ROUNDS and ADMISSION not in result.stderr
    else:
        assert 0 < seen <= workers * ROUNDS
        assert seen == workers * ROUNDS or command == "leaks" or ADMISSION in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("life", STARTED)
def test_a_command(life, command, tmp_path):
    line, is_script, workers = STARTED[life]
    # A copy, as another test's tracer would take the probes out as the first thread exits.
    line = line.format(shutil.copy(lives(), tmp_path))
    result = sonde(*COMMANDS[command][0], "-c", launcher(tmp_path, line) if is_script else line, status=None)
    # A script's probes are only ever in the shell, where they match nothing.
    assert result.returncode == ((life, command) == ("script-forks", "script")), result.stderr
    check(command, result, workers, is_exact=command != "script" or life != "daemon")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("life", RUNNING)
def test_a_running_process(life, command):
    arguments, live, _ = COMMANDS[command]
    if command == "leaks":  # what a child holds at its end is not reported
        arguments = [*arguments, "--interval", "100ms"]
    with Process(lives(), "wait", life) as target:
        target.wait_for("ready")
        with Process(SONDE, *arguments, "-p", target.pid) as tracer:
            tracer.wait_for(live, "stderr")
            target.send()
            result = tracer.finish()
        assert (result.returncode, target.finish().returncode) == (0, 0), result.stderr
    if command == "leaks":
        result.stdout = max(result.stdout.splitlines(), key=leaked_blocks)
    check(command, result, RUNNING[life], is_exact=command != "leaks" and life in ("main-exits", "workers"))


JAVA = """class Life {
    static void work() {}
    public static void main(String[] arguments) { for (int i = 0; i < 50; i++) work(); }
}"""
# opcache would remove the calls of an empty function.
PHP = "<?php function work() { getmypid(); } for ($i = 0; $i < 50; $i++) work();"


@pytest.fixture(scope="module", name="runtimes")
def runtimes_fixture(tmp_path_factory):
    """For each: how to run it, its name for latency, and its probe."""
    folder = tmp_path_factory.mktemp("runtimes")
    (folder / "Life.java").write_text(JAVA)
    (folder / "life.php").write_text(PHP)
    with Process(f"{jdk(17)}/bin/javac", folder / "Life.java") as compiler:
        assert compiler.finish().returncode == 0
    return {
        "java": (f"{jdk(17)}/bin/java -cp {folder} Life", "Life.work", "java$target:Life:work:entry"),
        "php": (f"php {folder}/life.php", "work", "php$target::work:entry"),
    }


@pytest.mark.parametrize("runtime", ["java", "php"])
def test_a_runtime_behind_a_launcher(runtimes, runtime, tmp_path):
    line, name, probe = runtimes[runtime]
    becomes = launcher(tmp_path, f"exec env A=1 {line}")
    assert sonde("-qn", probe + " { @ = count(); }", "-c", becomes).stdout.split() == [str(ROUNDS)]
    assert timed_calls(sonde("latency", "--json", name, "-c", becomes).stdout) == ROUNDS
    runs_twice = launcher(tmp_path, f"{line}; {line}; true")
    assert timed_calls(sonde("latency", "--json", name, "-c", runs_twice).stdout) == 2 * ROUNDS


def test_a_name_that_no_program_has_is_refused(tmp_path):
    result = sonde("latency", "nosuch", "-c", launcher(tmp_path, "exec cat start"), status=1)
    assert "no function matches nosuch" in result.stderr and result.stdout == ""


def test_the_program_that_the_loader_is_given_is_the_executable():
    assert timed_calls(sonde("latency", "--json", "a.out:work", "-c", f"{LOADER} {lives()} plain").stdout) == ROUNDS


def test_only_a_launcher_is_traced(tmp_path):
    start = launcher(tmp_path, "cat /proc/self/status; cat /proc/$$/status; true")
    output = sonde("latency", "libc:malloc", "-c", start).stdout
    assert [pid != "0" for pid in re.findall(r"TracerPid:\s(\d+)", output)] == [False, True]


def test_descriptors_are_flat_as_workers_come_and_go(tmp_path):
    start = launcher(tmp_path, "while read line; do /bin/echo done; done")
    with Process(SONDE, "latency", "libc:write", "-c", start) as tracer:

        def descriptors_after(workers):
            for _ in range(workers):
                tracer.send()
                tracer.wait_for("done")
            return len(list(Path(f"/proc/{tracer.pid}/fd").iterdir()))

        at_first = descriptors_after(2)
        descriptors_after(8)
        wait_until(lambda: descriptors_after(0) <= at_first, timeout_s=10)


@pytest.mark.long
@pytest.mark.timeout(600)
def test_memory_is_flat_as_workers_come_and_go(tmp_path):
    start = launcher(tmp_path, "while read line; do /bin/echo done; done")
    with Process(SONDE, "latency", "--json", "libc:write", "libc:*xattr", "libc:sched_*", "libc:posix_spawn*", "-c", start) as tracer:

        def kilobytes_after(rounds):
            for _ in range(rounds):
                for _ in range(8):
                    tracer.send()
                    tracer.wait_for("done")
                time.sleep(2.5)  # so that no more than these await their last records, at any speed
            return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{tracer.pid}/status").read_text())[1])

        settled, last = kilobytes_after(12), kilobytes_after(15)  # 64 dead processes linger
        rows = json.loads(tracer.interrupt().stdout.splitlines()[-1])["functions"]
    print("KiB:", settled, last)
    assert last - settled < 500  # after 120 more workers, with dozens of probes each
    assert [row["calls"] for row in rows if row["calls"]] == [27 * 8 + 1]  # the launcher runs dirname


def test_workers_too_brief_for_probes_are_admitted():
    with Process("sh", "-c", "echo ready; read line; (echo a); (echo b)") as shell:
        shell.wait_for("ready")
        with Process(SONDE, "latency", "libc:write", "-p", shell.pid) as tracer:
            tracer.wait_for("Ctrl-C", "stderr")
            shell.send()
            assert ADMISSION in tracer.finish().stderr


def test_a_usdt_glob_means_every_process_and_later_ones(tmp_path):
    provider = f"x{uuid.uuid4().hex[:8]}x"  # as long as "sondelives", which other tests are running
    first, later = tmp_path / "first", tmp_path / "later"
    for path in (first, later):
        path.write_bytes(lives().read_bytes().replace(b"sondelives", provider.encode()))
        path.chmod(0o755)
    script = f"{provider}*:::work {{ @[probeprov] = count(); }}"
    with Process(first, "wait", "reload") as master:
        master.wait_for("ready")
        assert f"{provider}{master.pid}" in sonde("-ln", f"{provider}*:::").stdout
        with tracing(script) as tracer:
            master.send()
            master.finish()
            assert tracer.interrupt().stdout.split() == [provider, str(2 * ROUNDS)]
    with tracing(script, "-Z") as tracer:
        with Process(later, "slow", "plain") as target:
            target.finish()
        assert 0 < int(tracer.interrupt().stdout.split()[1]) <= ROUNDS


def test_php_fpm_as_a_daemon_has_a_new_master_after_each_reload(tmp_path):
    (tmp_path / "page.php").write_text(PHP)
    (tmp_path / "conf").write_text(
        f"[global]\npid={tmp_path}/pid\nerror_log={tmp_path}/log\n"
        f"[www]\nuser=root\nlisten={tmp_path}/socket\npm=static\npm.max_children=2\n"
    )
    request = {"SCRIPT_FILENAME": str(tmp_path / "page.php"), "REQUEST_METHOD": "GET"}

    def master():
        return int((tmp_path / "pid").read_text())

    def starts():
        return (tmp_path / "log").read_text().count("ready to handle connections")

    run("php-fpm8.2", "-R", "-y", tmp_path / "conf")
    try:
        wait_until(lambda: starts() == 1)
        with Process(SONDE, "latency", "--json", "work", "-p", master()) as tracer:
            tracer.wait_for("Ctrl-C", "stderr")
            for reloads in (1, 2):
                os.kill(master(), signal.SIGUSR2)
                wait_until(lambda: starts() == 1 + reloads)
                tracer.wait_for("has reloaded PHP", "stderr")
                run("cgi-fcgi", "-bind", "-connect", tmp_path / "socket", env=request)
            assert timed_calls(tracer.interrupt().stdout) == 2 * ROUNDS
    finally:
        os.kill(master(), signal.SIGTERM)


def test_a_child_that_was_waited_for_is_not_said_to_be_left_running():
    assert "left running" not in sonde("profile", "-c", "sh -c 'sleep 0.2; exit'").stderr
