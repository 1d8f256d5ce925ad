"""Starting commands, and keeping up with threads, children, libraries and exec."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from support.harness import SONDE, Process, program, run, sonde, tracing, wait_until
from support.user_probes import ask, notices, plugin, puppet, trace

WORK = 'pid$target:a.out:work:return { printf("work %d\\n", arg1); }'


def test_the_first_call_is_seen():
    path = program("pid/awkward.c", "-Wl,--no-as-needed", str(plugin()))
    script = 'pid$target::plugin_work:entry, pid$target::before_main:entry { printf("%s\\n", probefunc); }'
    assert trace(script, path).lines == ["plugin_work", "before_main"]


@pytest.mark.parametrize("flag", ["-static", "-static-pie"])
def test_a_static_program_and_its_ifuncs(flag):
    script = """
        pid$target:a.out:_start:entry { printf("start\\n"); }
        pid$target:a.out:memcpy:entry /arg2 == 7/ { printf("memcpy\\n"); }"""
    assert trace(script, program("pid/awkward.c", flag)).lines == ["start", "memcpy"]


@pytest.mark.parametrize("first_line", ["#!/usr/bin/php", "#!/usr/bin/env php"])
def test_a_script_is_held_in_its_interpreter(first_line, tmp_path):
    path = tmp_path / "script"
    path.write_text(f"{first_line}\n<?php echo 'hello';")
    path.chmod(0o755)
    traced = trace('pid$target:php:php_module_startup:entry { printf("in php\\n"); }', path)
    assert (traced.lines, traced.output) == (["in php"], "hello")


def test_words_are_split_like_a_shell_but_not_expanded():
    command = r"""printf [%s] 'a b' "c \"d\"" e\ f '' $HOME *"""
    assert trace("BEGIN {}", command).output == '[a b][c "d"][e f][][$HOME][*]'


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("no-such-program", "not in PATH"),
        ("/etc/passwd", "chmod +x"),
        ("/tmp", "not a regular file"),
        ("echo 'open", "quote is not closed"),
        ("A=1 true", "no shell runs"),
        ("  ", "is empty"),
    ],
)
def test_a_bad_command_is_explained(command, words):
    assert words in sonde("-n", "BEGIN {}", "-c", command, status=1).stderr


def test_a_missing_library_is_not_a_hang(tmp_path):
    library = shutil.copy(plugin(), tmp_path)
    path = program("pid/awkward.c", "-Wl,--no-as-needed", library)
    os.unlink(library)
    assert "status 127 before it started" in sonde("-n", "BEGIN {}", "-c", path, status=1).stderr


def test_a_held_child_runs_on_if_sonde_is_killed():
    # BEGIN's actions are carried out while the child is held.
    script = 'BEGIN { system("kill -9 %d", $pid); }'
    with Process(SONDE, "-qwn", script, "-c", "echo survived") as tracer:
        result = tracer.finish()
    assert (result.returncode, result.stdout) == (-signal.SIGKILL, "survived\n")


def test_threads_are_traced_and_children_are_not(mode):
    with puppet() as target, tracing(WORK, *mode, "-p", target.pid) as tracer:
        answers = [ask(target, line) for line in ("call 2", "thread 3", "fork 4", "call 5")]
        assert answers == ["5", "10", "17", "26"]
        assert tracer.interrupt().stdout.split() == "work 5 work 10 work 26".split()


def test_a_library_has_its_probes_before_its_constructor_runs(mode):
    script = """
        pid$target:libplugin:plugin_work:return { printf("return %d\\n", arg1); }
        plugin$target:::at-work { printf("usdt %d\\n", arg0); }"""
    with puppet() as target, tracing(script, *mode, "-p", target.pid) as tracer:
        assert [ask(target, f"load {plugin()}") for _ in range(2)] == ["3", "3"]
        result = tracer.interrupt()
    assert result.stdout.split() == "usdt 1 return 2 usdt 2 return 3".split() * 2
    assert notices(result) == ""


@pytest.mark.parametrize("flags", [(), ("-O1",)], ids=["same", "another"])
def test_probes_follow_an_exec(mode, flags):
    with puppet() as target, tracing(WORK, *mode, "-p", target.pid) as tracer:
        assert ask(target, "call 2") == "5"
        assert ask(target, f"exec {program('pid/puppet.c', *flags)}") == "ready"
        assert ask(target, "call 3") == "10"
        assert tracer.interrupt().stdout.split() == "work 5 work 10".split()


def test_code_that_has_left_its_file_is_not_a_silent_zero():
    with puppet() as target:
        assert ask(target, "remap") == "0"
        result = sonde("-n", WORK, "-p", target.pid, status=1)
    assert "has moved the code of puppet out of its file" in result.stderr


def test_sonde_inside_a_pid_namespace():
    script = 'pid$target::tail_pointer:return { printf("final %d\\n", arg1); }'
    inside = ("unshare", "--pid", "--fork", SONDE, "-qn", script, "-c", program("pid/shapes.c"))
    assert re.findall(r"final (\d+)", run(*inside).stdout) == ["12", "13", "4"]


def test_a_deleted_program_in_other_namespaces(mode, tmp_path):
    start = f"mount -t tmpfs none {tmp_path}; cp {program('pid/puppet.c')} {tmp_path}; exec {tmp_path}/puppet"
    with Process("unshare", "--mount", "--pid", "--fork", "sh", "-c", start) as outer:
        outer.wait_for("ready")
        pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        os.unlink(f"/proc/{pid}/root{tmp_path}/puppet")
        with tracing(WORK, *mode, "-p", pid) as tracer:
            assert ask(outer, "call 6") == "37"
            assert tracer.read_line() == "work 37"


def test_a_process_without_its_first_thread_is_traced(mode):
    with puppet() as target:
        ask(target, "retire")
        wait_until(lambda: "zombie" in Path(f"/proc/{target.pid}/status").read_text())
        with tracing(WORK, *mode, "-p", target.pid) as tracer:
            assert ask(target, "call 3") == "10"
            assert tracer.interrupt().stdout.split() == ["work", "10"]


def retire_beside_another_tracer(target, tracer, script):
    os.kill(tracer.pid, signal.SIGSTOP)
    ask(target, "retire")
    wait_until(lambda: "zombie" in Path(f"/proc/{target.pid}/status").read_text())

    def trace_briefly():
        sonde("-n", script, "-n", "BEGIN { exit(0); }", "-p", target.pid)

    trace_briefly()
    os.kill(tracer.pid, signal.SIGCONT)
    tracer.wait_for("lost probes when its oldest thread exited", "stderr")
    trace_briefly()


def test_probes_outlast_the_first_thread_and_another_tracer(tmp_path):
    with puppet(shutil.copy(program("pid/puppet.c"), tmp_path)) as target, tracing(WORK, "-p", target.pid) as tracer:
        retire_beside_another_tracer(target, tracer, WORK)
        assert ask(target, "call 3") == "10"
        assert tracer.interrupt().stdout.split() == ["work", "10"]


def test_lock_probes_outlast_the_first_thread_too():
    """The loader takes a mutex."""
    script = 'plockstat$target:::mutex-acquire /tid != pid && !seen/ { seen = 1; printf("locked\\n"); }'
    with puppet() as target, tracing(script, "-p", target.pid) as tracer:
        retire_beside_another_tracer(target, tracer, script)
        ask(target, f"load {plugin()}")
        assert tracer.read_line() == "locked"


@pytest.mark.skipif(not Path("/proc/self/ns/time").exists(), reason="this kernel has no time namespaces")
def test_clocks_that_a_time_namespace_shifts(mode):
    script = """BEGIN { began = timestamp; printf("%d\\n", walltimestamp / 1000000000); }
        pid$target::work:entry { printf("%d\\n", timestamp - began < 600000000000); }"""
    with Process("unshare", "--time", "--monotonic=5000", program("pid/puppet.c")) as target:
        target.wait_for("ready")
        shifted = ("unshare", "--time", "--monotonic=-10", SONDE)
        with Process(*shifted, "-qn", script, *mode, "-p", target.pid) as tracer:
            assert abs(int(tracer.read_line()) - time.time()) < 5
            for _ in range(3):
                ask(target, "call 3")
                assert tracer.read_line() == "1"
