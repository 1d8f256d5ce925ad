"""The ways in which the agent gets into a JVM show nowhere in what the program does."""

import os
import random
import shlex
import signal
import socket
import time
from pathlib import Path

import pytest
from support.harness import SONDE, Process, program, run, sonde, tracing, wait_until
from support.jvm import RELEASES, Jvm, count_script, java_command, paired, traced_counts

PAUSE = "Calls:pause:"
ANY_SCRIPT = count_script("Driver:main:")


def assert_traced_with_no_thread_dump(jvm):
    """A dump would come before the answer."""
    assert traced_counts(jvm, "Calls sleeps 2 1", PAUSE, answer="done") == paired("Calls.pause", 2)


def has_pending_quit(jvm):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{jvm.pid}/status").open())
    return bool(int(status["ShdPnd"], 16) & 1 << signal.SIGQUIT - 1)


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_a_launched_jvm_keeps_its_environment_and_auxiliary_vector(compiler):
    library = program("java/natives.c", "-shared", "-fPIC", name="libjli.so", compiler=compiler)
    java = program("java/launcher.c", "-Wl,--no-as-needed", str(library), name="java", compiler=compiler)
    environment = {**os.environ, "GREETING": "hello"}
    traced = sonde("-Zqn", "java$target:A:b:entry {}", "-c", f"{java} last", env=environment)
    assert traced.stdout.splitlines()[0] == f"last hello 4096 {java}"


@pytest.mark.parametrize("release", RELEASES)
def test_a_launched_jvm_does_not_list_the_agent_among_its_options(release):
    command = java_command(release, "-XX:+DisableAttachMechanism", "Self")
    traced = sonde("-qn", count_script("Self:options:entry"), "-c", shlex.join(map(str, command)))
    assert traced.stdout.split() == [*run(*command).stdout.split(), "Self.options:entry", "1"]


def test_a_stopped_jvm_is_not_touched_until_it_goes_on():
    with Jvm(17) as jvm:
        jvm.call("Calls sleeps 1 1")
        jvm.popen.send_signal(signal.SIGSTOP)
        wait_until(lambda: "\nState:\tT" in Path(f"/proc/{jvm.pid}/status").read_text())
        with Process(SONDE, "-n", ANY_SCRIPT, "--duration", "10ms", "-p", jvm.pid) as tracer:
            wait_until(lambda: "nanosleep" in Path(f"/proc/{tracer.pid}/wchan").read_text())
            assert not has_pending_quit(jvm) and not Path(f"/tmp/.attach_pid{jvm.pid}").exists()
            jvm.popen.send_signal(signal.SIGCONT)
            assert tracer.finish().returncode == 0
        assert_traced_with_no_thread_dump(jvm)


def test_the_wait_for_a_stopped_jvm_is_announced_once_and_can_be_ended():
    with Jvm(17) as jvm:
        jvm.call("Calls sleeps 1 1")
        jvm.popen.send_signal(signal.SIGSTOP)
        wait_until(lambda: "\nState:\tT" in Path(f"/proc/{jvm.pid}/status").read_text())
        with Process(SONDE, "latency", "-p", jvm.pid, "Calls.sleeps") as tracer:
            tracer.wait_for("is stopped; waiting", "stderr")
            tracer.popen.terminate()
            result = tracer.finish()
        assert result.returncode == 1 and "kill -CONT" in result.stderr and "waiting" not in result.stderr
        jvm.popen.send_signal(signal.SIGCONT)
        assert_traced_with_no_thread_dump(jvm)


@pytest.mark.long
@pytest.mark.parametrize("words", [("-n", ANY_SCRIPT), ("latency", "Calls.sleeps")], ids=["script", "latency"])
def test_a_jvm_that_stays_stopped_is_refused(words):
    with Jvm(17) as jvm:
        jvm.call("Calls sleeps 1 1")
        jvm.popen.send_signal(signal.SIGSTOP)
        wait_until(lambda: "\nState:\tT" in Path(f"/proc/{jvm.pid}/status").read_text())
        stderr = sonde(*words, "-p", jvm.pid, status=1).stderr
        assert "kill -CONT" in stderr and stderr.count("waiting") == 1
        jvm.popen.send_signal(signal.SIGCONT)
        assert_traced_with_no_thread_dump(jvm)


@pytest.mark.long
def test_a_jvm_that_answers_its_signal_too_late():
    with Jvm(17) as jvm:
        jvm.call("Calls sleeps 1 1")
        tasks = Path(f"/proc/{jvm.pid}/task").iterdir()
        dispatcher = next(task for task in tasks if (task / "comm").read_text() == "Signal Dispatch\n")
        # Holding that one thread is like a very long collection.
        with Process(program("java/hold_thread.c"), dispatcher.name) as holder:
            holder.wait_for("held")
            for _ in range(2):
                assert "did not open" in sonde("-n", ANY_SCRIPT, "-p", jvm.pid, status=1).stderr
        wait_until(Path(f"/tmp/.java_pid{jvm.pid}").exists)
        assert_traced_with_no_thread_dump(jvm)
        assert not Path(f"/tmp/.attach_pid{jvm.pid}").exists()


def test_an_attach_socket_that_was_replaced_and_then_removed():
    with Jvm(17) as jvm, socket.socket(socket.AF_UNIX) as other:
        jvm.call("Calls sleeps 1 1")
        assert_traced_with_no_thread_dump(jvm)
        path = Path(f"/tmp/.java_pid{jvm.pid}")
        path.unlink()
        other.bind(str(path))
        assert "does not lead to its JVM" in sonde("-n", ANY_SCRIPT, "-p", jvm.pid, status=1).stderr
        path.unlink()
        assert_traced_with_no_thread_dump(jvm)


@pytest.mark.parametrize("release", RELEASES)
def test_the_agents_thread_is_not_one_of_the_programs(release):
    with Jvm(release) as jvm:
        jvm.call("Calls sleeps 1 1")
        alone = jvm.call("Self threads")
        with tracing(count_script(PAUSE), "-p", jvm.pid):
            assert jvm.call("Self threads") == alone


def race_with_start_and_exit(release, rounds):
    """sonde may come too early or too late, and say so. The JVM must not notice."""
    chance = random.Random(release)
    script = 'BEGIN { printf("live\\n"); } java$target:::unwind, java$target:Load:small:entry {}'
    with Jvm(release) as jvm:
        began = time.monotonic()
        with tracing(script, "-p", jvm.pid):
            attaching_s = time.monotonic() - began
    for _ in range(rounds):
        with Process(*java_command(release, "Driver")) as jvm:
            jvm.send("Load start")
            wait_until(lambda: "libjvm.so" in Path(f"/proc/{jvm.pid}/maps").read_text())
            with Process(SONDE, "-qn", script, "-p", jvm.pid) as tracer:
                time.sleep(chance.uniform(0, attaching_s * 1.5))
                jvm.send("Self exit 7")
                ended = jvm.finish()
                assert tracer.finish().returncode in (0, 1)
        Path(f"/tmp/.java_pid{jvm.pid}").unlink(missing_ok=True)
        assert (ended.returncode, ended.stdout) == (7, "ready\ndone\n")
        assert all(line.startswith("WARNING: ") for line in ended.stderr.splitlines()), ended.stderr
        assert not Path(f"/tmp/.attach_pid{jvm.pid}").exists()


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("release", (11, *RELEASES))
def test_jvms_that_are_starting_or_exiting(release):
    race_with_start_and_exit(release, 12)
