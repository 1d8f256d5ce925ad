"""A process that sonde traces with ptrace sees what it would have seen alone."""

import os
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.harness import SONDE, Process, program, run, sonde, wait_until

LEAKS = ("leaks", "-o", "/dev/null")
SCRIPT = ("-q", "-n", "BEGIN {}")


def life():
    return program("traced_life.c")


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0]


@pytest.mark.parametrize("name", ["ignore", "stop", "trace"])
def test_a_followed_command_sees_the_same(name):
    assert sonde(*LEAKS, "-c", f"{life()} {name}").stdout == run(life(), name).stdout


def test_strace_works_under_leaks():
    result = sonde(*LEAKS, "-c", "strace -e trace=exit_group /bin/true")
    assert "exit_group(0)" in result.stderr and "left to another tracer" in result.stderr


@pytest.mark.parametrize("prefix", ["", "env "])
def test_leak_sanitizer_can_stop_its_process(prefix):
    checked = program("traced_life.c", "-fsanitize=leak")
    errors = sonde(*LEAKS, "-c", f"{prefix}{checked}").stderr
    assert "LeakSanitizer" not in errors and "left to another tracer" in errors


@pytest.mark.parametrize("way", [LEAKS, SCRIPT], ids=["leaks", "script"])
def test_a_command_inherits_ignored_and_blocked_signals(way):
    env = ("env", "--ignore-signal=INT,PIPE,CHLD,TRAP", "--block-signal=USR1,TRAP")
    command = "grep -E ^Sig(Ign|Blk) /proc/self/status"
    alone = run(*env, *command.split()).stdout.split()
    assert run(*env, SONDE, *way, "-c", command).stdout.split() == alone


@pytest.mark.parametrize("way", [LEAKS, SCRIPT, ("latency", "main"), ("profile",)], ids=lambda way: way[0])
def test_a_death_by_a_signal_is_told(way):
    assert "was killed by SIGABRT" in sonde(*way, "-c", f"{life()} crash", status=None).stderr
    assert "was killed" not in sonde(*way, "-c", life(), status=None).stderr


def test_a_set_uid_command_keeps_its_privilege_or_is_not_run():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        copy, tracer = shutil.copy("/usr/bin/id", folder), shutil.copy(SONDE, folder)
        os.chown(copy, 1, 1)
        os.chmod(copy, 0o4755)
        if run(copy, "-u").stdout != "1\n":
            pytest.skip("set-uid has no effect here")
        assert sonde(*LEAKS, "-c", f"{copy} -u").stdout == "1\n"
        result = run(tracer, *LEAKS, "-c", f"{copy} -u", user=65534, status=1)
        assert result.stdout == "" and "loses its set-uid" in result.stderr


def test_a_stopped_process_stays_stopped():
    with Process(life(), "fork") as target:
        target.read_line()
        target.popen.send_signal(signal.SIGSTOP)
        wait_until(lambda: state_of(target.pid) == "T")
        sonde(*LEAKS, "-p", target.pid, "--duration", "10ms")
        target.send()
        wait_until(lambda: state_of(target.pid) == "T")
        target.popen.send_signal(signal.SIGCONT)
        assert target.read_line() == "forked"


@pytest.fixture
def start_job():
    """In a group of its own but in our session, or the kernel would drop SIGTSTP."""
    jobs = []

    def start(*arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        jobs.append(subprocess.Popen([SONDE, *arguments], bufsize=0, process_group=0, **pipes))
        return jobs[-1]

    yield start
    for job in jobs:
        with job:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)


def test_ctrl_z_stops_sonde_only_with_the_command(start_job):
    job = start_job(*LEAKS, "-c", f"{life()} fork")
    command = int(job.stdout.readline())
    job.send_signal(signal.SIGTSTP)
    for _ in range(2):
        job.stdin.write(b"\n")
        wait_until(lambda: state_of(job.pid) == "T" or select.select([job.stdout], [], [], 0)[0])
        assert state_of(job.pid) != "T" and job.stdout.readline() == b"forked\n"
        os.killpg(job.pid, signal.SIGTSTP)
        wait_until(lambda: state_of(job.pid) == "T" and state_of(command) in "tT")
        os.killpg(job.pid, signal.SIGCONT)
    job.stdin.close()
    assert job.wait(30) == 0


def test_ctrl_z_waits_until_the_threads_are_let_go(start_job):
    with Process(life(), "fork") as target:
        target.read_line()
        status = Path(f"/proc/{target.pid}/status")
        job = start_job(*LEAKS, "-p", str(target.pid), "--duration", "200ms")
        while job.poll() is None and "TracerPid:\t0" in status.read_text():
            pass
        if job.poll() is not None:
            pytest.skip("both stops were over before the test was given a processor")
        job.send_signal(signal.SIGTSTP)
        wait_until(lambda: state_of(job.pid) in "TZ")
        assert "TracerPid:\t0" in status.read_text()
