"""A JVM whose threads wait for known reasons (tests/programs/java/waits/Waits.java)."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.harness import PROGRAMS, Process
from support.jvm import DEBIAN_RELEASE, MODEST, compile_java, jdk

SOURCE = PROGRAMS / "java/waits/Waits.java"
HOLDER = "holder-of-both-\u00e9\u4e16\U0001f600"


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
