"""Each script in examples/, run against a child of the test."""

import re
import socket

import pytest
from support.actor import Actor, require_disk
from support.harness import PROGRAMS, ROOT, Process, tracing

EXAMPLES = ROOT / "examples"

# What the actor does, and a pattern for what the script then prints.
CASES = {
    "connects": (["connect {port}"], r"{pid} actor +0 +{port} 127\.0\.0\.1$"),
    "connect_callers": (["connect {port}"], r"port {port}, 1 times[^$]*actor`connect_to_port"),
    "crashes": (["crash"], r"actor\[\d+\]: signal 11 at address 0x3db\s+actor`crash_child"),
    "disk_latency": (["disk {folder}/data"], r"{disk} *\n.*Distribution"),
    "disk_requests": (["disk {folder}/data"], r"{pid} actor +{disk} +read .*{folder}/data$"),
    "disk_sizes": (["disk {folder}/data"], r"actor[^$]*65536 \|@+ +[12]"),
    "execs": (["run /bin/true"], r" {pid} +0 /bin/true one two words$"),
    "exits": (["run /bin/false", "crash"], r"false +\d+ status 1\n.*actor +\d+ signal 11$"),
    "fault_callers": (["touch 100"], r"^100 faults in:\s+actor`touch_pages"),
    "file_traffic": (["disk {folder}/data"], r" 65536 actor +write {folder}/data$"),
    "off_cpu": (["nap 3"], r"nanosleep[^$]*actor`nap"),
    "on_cpu": (["spin 200"], r"actor`spin"),
    "opens": (["read {folder}/missing"], r"{pid} actor +-1 +2 {folder}/missing$"),
    "page_faults": (["touch 100"], r" 100 actor +actor`touch_pages$"),
    "read_sizes": (["disk {folder}/data"], r"actor[^$]*65536 \|@+ +1"),
    "run_queue_latency": (["nap 3"], r"Distribution[^$]*\|@+"),
    "signals": (["signals"], r"{pid} actor +10 +{pid} actor$"),
    "slow_syscalls": (["nap 1"], r"{pid} actor +clock_nanosleep +\d\d+ 0$"),
    "syncs": (["disk {folder}/data"], r"{pid} actor +\d+ {folder}/data$"),
    "syscall_counts": (["getppid 123"], r"^actor +getppid +123$"),
    "syscall_errors": (["read {folder}/missing"] * 2, r"^actor +openat +2 +2$"),
    "syscall_times": (["nap 3"], r"^clock_nanosleep +3 +\d{{5,}} +\d{{5,}}$"),
    "wakeups": (["nap 1", "run /bin/true"], r"^\S+ +actor +\d+$"),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.d")))
def test_example(name, tmp_path):
    acts, pattern = CASES[name]
    with socket.create_server(("127.0.0.1", 0)) as server, Actor() as actor:
        facts = {"pid": actor.pid, "folder": tmp_path, "port": server.getsockname()[1]}
        if name.startswith("disk_"):
            facts["disk"] = require_disk(tmp_path).name
        target = ("-p", actor.pid) if name.endswith("_callers") else (actor.pid,)
        with tracing("END {}", "-s", EXAMPLES / f"{name}.d", *target) as tracer:
            for act in acts:
                actor.perform(act.format(**facts))
            ended = tracer.interrupt()
    assert ended.returncode == 0 and "error" not in ended.stderr, ended.stderr
    assert re.search(pattern.format(**facts), ended.stdout, re.M), ended.stdout + ended.stderr


@pytest.mark.parametrize(
    "runtime, source, dial, fill",
    [
        pytest.param("java", "Caller.java", "Caller.dial", "Caller.fill", marks=pytest.mark.long),
        ("php", "caller.php", "caller.php:3", "caller.php:4"),
    ],
)
def test_callers_in_a_language(runtime, source, dial, fill):
    scripts = [f"-s{EXAMPLES}/{name}_callers.d" for name in ("connect", "fault")]
    with socket.create_server(("127.0.0.1", 0)) as server:
        with Process(runtime, PROGRAMS / "kernel" / source, server.getsockname()[1]) as caller:
            caller.wait_for("ready")
            with tracing("END {}", *scripts, "-p", caller.pid) as tracer:
                caller.send()
                caller.wait_for("done")
                connections, faults = tracer.interrupt().stdout.split("faults in:", 1)
    assert dial in connections and fill in faults
