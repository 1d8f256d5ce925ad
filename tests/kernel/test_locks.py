"""The plockstat and lockstat providers."""

import sys
import time

import pytest
from support.harness import Process, program, sonde, tracing
from support.load import trace_load

EXECS = {
    "plainly": "os.execv(sys.argv[1], sys.argv[1:])",
    "by a thread": "threading.Thread(target=os.execv, args=(sys.argv[1], sys.argv[1:])).start()",
}


@pytest.mark.long
@pytest.mark.parametrize(("how", "flags"), [("plainly", ()), ("by a thread", ()), ("plainly", ("-static",))])
def test_pthread_locks_after_an_exec(how, flags):
    launcher = f"import os, sys, threading; print('ready', flush=True); os.read(0, 1); {EXECS[how]}"
    script = """syscall::read:entry /pid == $target && execname == "locker"/ { is_ready = 1; }
        plockstat$target:::rw-* /is_ready && tid == pid/ { printf("%s,", probename); }"""
    with Process(sys.executable, "-Sc", launcher, program("kernel/locker.c", *flags)) as locker:
        locker.wait_for("ready")
        with tracing(script, "-p", locker.pid) as tracer:
            locker.send()
            locker.read_line()
            time.sleep(1)  # a process that sonde did not start is not held at its exec
            locker.send()
            locker.wait_for("done")
            events = tracer.interrupt().stdout.strip()
    assert events == "rw-block,rw-blocked,rw-acquire,rw-release,rw-acquire,rw-error,rw-release,"


def test_pthread_locks_behind_a_launcher(tmp_path):
    (tmp_path / "run").write_text(f"exec {program('kernel/locker.c')} < /dev/null")
    script = """plockstat$target:::rw-block* /tid == pid/ { printf("%s,", probename); }
        plockstat$target:::rw-error { exit(0); }"""
    sonde("-qn", script, "-c", f"sh {tmp_path}/run", "-o", tmp_path / "out")
    assert (tmp_path / "out").read_text().strip() == "rw-block,rw-blocked,"


def test_pthread_locks():
    with Process(program("kernel/locker.c")) as locker:
        mutex, checked, rwlock = locker.read_line().split()
        script = f"""plockstat$target::: /tid == pid && (arg0 == {mutex} || arg0 == {checked} || arg0 == {rwlock})/ {{
                printf("%s %d %d,", probename, arg1, arg2); }}
            plockstat$target:::*-block /tid == pid/ {{ self->since = timestamp; }}
            plockstat$target:::*-blocked /self->since/ {{ @ = min(timestamp - self->since); }}
            END {{ printa("%@d", @); }}"""
        with tracing(script, "-p", locker.pid) as tracer:
            locker.send()
            locker.wait_for("done")
            *events, shortest_ns = tracer.interrupt().stdout.split(",")
    assert sorted(events) == sorted(
        "mutex-spin 0 0,mutex-block 0 0,mutex-blocked 1 0,mutex-spun 0 0,mutex-acquire 0 0,mutex-release 0 0,"
        "rw-block 0 0,rw-blocked 0 1,rw-acquire 0 0,rw-release 0 0,"
        "mutex-acquire 0 0,mutex-error 35 0,mutex-release 0 0,mutex-acquire 0 0,mutex-release 0 0,"
        "rw-acquire 1 0,rw-error 1 35,rw-release 1 0".split(",")
    )
    assert int(shortest_ns) > 20_000_000


def test_kernel_locks(tmp_path):
    """A long write holds its file's position, a mutex, and its inode, a semaphore."""
    lines = trace_load(
        """syscall::lseek:entry, syscall::fchmod:entry /pid == LOAD/ { self->since = timestamp; }
        lockstat:::adaptive-spin, lockstat:::adaptive-block, lockstat:::rw-block /self->since/ { self->waited += arg1; }
        syscall::lseek:return, syscall::fchmod:return /self->since/ {
            @took[probefunc] = sum(timestamp - self->since); @waited[probefunc] = sum(self->waited);
            self->since = 0; self->waited = 0; }
        END { printa("%s %@d %@d\\n", @took, @waited); }""",
        f"""
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # so that the waiter sleeps
        file = os.open("{tmp_path}/data", os.O_RDWR | os.O_CREAT); os.unlink("{tmp_path}/data")
        for call in (lambda: libc.lseek(file, 0, 1)), (lambda: libc.fchmod(file, 0o600)):
            os.ftruncate(file, 0); os.lseek(file, 0, 0)
            writer = threading.Thread(target=os.write, args=(file, bytes(100 << 20))); writer.start()
            while not os.fstat(file).st_size: pass
            call(); writer.join()""",
    )
    times = {name: (int(took), int(waited)) for name, took, waited in map(str.split, lines)}
    assert sorted(times) == ["fchmod", "lseek"]
    assert all(1_000_000 < waited <= took for took, waited in times.values()), times
