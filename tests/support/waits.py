"""A JVM whose threads wait for known reasons (tests/programs/java/waits/Waits.java)."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.harness import PROGRAMS, Process
from support.jvm import DEBIAN_RELEASE, MODEST, compile_java, compile_only, jdk

SOURCE = PROGRAMS / "java/waits/Waits.java"
HOLDER = "holder-of-both-\u00e9\u4e16\U0001f600"
MONITOR = "lock Waits$Account"
LOCK = "lock java.util.concurrent.locks.ReentrantLock$NonfairSync"

# Releases, and the ways in which they lay out references, headers and locks.
OTHER_JVMS = (
    (11,),
    (21, "-XX:+UseZGC", "-XX:+ZGenerational"),
    (25, "-XX:+UseCompactObjectHeaders"),
    (25, "-XX:+UseZGC"),
    (17, "-XX:-UseCompressedOops", "-XX:-UseCompressedClassPointers", "-Xshare:off"),
    (21, "-Xcomp", "-XX:TieredStopAtLevel=1", *compile_only("Waits*", "java.util.concurrent.*")),
)
each_jvm = pytest.mark.parametrize(
    "how",
    [(DEBIAN_RELEASE,), *(pytest.param(how, marks=pytest.mark.long) for how in OTHER_JVMS)],
    ids=lambda how: "".join(map(str, how[:2])),
)


@contextmanager
def waiting_jvm(release: int = DEBIAN_RELEASE, *options: str) -> Iterator[Process]:
    with Process(jdk(release) / "bin/java", *MODEST, *options, "-cp", compile_java(SOURCE), "Waits") as jvm:
        try:
            jvm.wait_for("ready")
            yield jvm
        finally:
            Path(f"/tmp/.java_pid{jvm.pid}").unlink(missing_ok=True)


def do(jvm: Process, job: str) -> int:
    """The program's own figure for the job: nanoseconds, or bytes."""
    jvm.send(job)
    return int(jvm.read_line())
