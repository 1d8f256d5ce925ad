"""What a system call takes while it, or another, is being traced."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from measuring import Row, in_turn
from peers import bpftrace
from support.harness import Process, program, tracing

ENTER = "tracepoint:syscalls:sys_enter_"

# The work, the script in D, and the same for bpftrace. PID is the process that makes the calls.
WORKS = (
    (
        "a system call that is counted",
        "syscall::getppid:entry /pid == PID/ { @ = count(); }",
        f"{ENTER}getppid /pid == PID/ {{ @ = count(); }}",
    ),
    (
        "a system call that is timed",
        """syscall::getppid:entry /pid == PID/ { self->start = timestamp; }
        syscall::getppid:return /self->start/ {
            @ = quantize(timestamp - self->start); self->start = 0; }""",
        f"""{ENTER}getppid /pid == PID/ {{ @start[tid] = nsecs; }}
        tracepoint:syscalls:sys_exit_getppid /@start[tid]/ {{
            @ = hist(nsecs - @start[tid]); delete(@start[tid]); }}""",
    ),
    (
        "a system call while all are counted by name",
        "syscall:::entry /pid == PID/ { @[probefunc] = count(); }",
        "tracepoint:raw_syscalls:sys_enter /pid == PID/ { @[args->id] = count(); }",
    ),
    (
        "a system call of a process that is filtered out",
        "syscall::getppid:entry /pid == -PID/ { @ = count(); }",
        f"{ENTER}getppid /pid == PID + 9999999/ {{ @ = count(); }}",
    ),
    (
        "a system call while another is traced",
        "syscall::sync:entry /pid == PID/ { @ = count(); }",
        f"{ENTER}sync /pid == PID/ {{ @ = count(); }}",
    ),
)


def cost_ns(caller: Process) -> float:
    caller.send()
    return float(caller.read_line())


def under_sonde(caller: Process, script: str) -> float:
    with tracing(script.replace("PID", str(caller.pid))):
        return cost_ns(caller)


def under_bpftrace(caller: Process, script: str) -> float:
    # Its BEGIN runs before the other probes are attached; an interval runs after.
    script = script.replace("PID", str(caller.pid)) + ' interval:ms:200 { printf("live\\n"); }'
    with Process(*bpftrace().command, "-B", "line", "-e", script) as tracer:
        tracer.wait_for("live")
        return cost_ns(caller)


def measure() -> Iterator[Row]:
    with Process(program("kernel/call_cost.c")) as caller:
        for work, ours, theirs in WORKS:
            sonde, peer = in_turn(
                9, partial(under_sonde, caller, ours), partial(under_bpftrace, caller, theirs)
            )
            yield Row(work, "ns", sonde, bpftrace().name, peer, goal=0.95)
