"""A JVM with objects that are held in known ways (tests/programs/leaks/Held.java), and sonde's paths to them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.harness import PROGRAMS, Process, Word, sonde
from support.jvm import MODEST, compile_java, jdk
from support.leak_reports import Report, figures, last_report

Paths = dict[str, tuple[int, int]]


def call(jvm: Process, command: str) -> str:
    jvm.send(f"Held {command}")
    return jvm.read_line(timeout_s=600)


@contextmanager
def holding_jvm(release: int, *options: Word) -> Iterator[Process]:
    classes = compile_java(PROGRAMS / "leaks/Held.java", PROGRAMS / "java/Driver.java", options=("--release", "8"))
    with Process(jdk(release) / "bin/java", *MODEST, *options, "-cp", classes, "Driver") as jvm:
        try:
            jvm.wait_for("ready")
            yield jvm
        finally:
            Path(f"/tmp/.java_pid{jvm.pid}").unlink(missing_ok=True)


def search(pid: int, *options: Word) -> tuple[Report, str]:
    """The report on the Java heap, and what sonde said."""
    words: tuple[Word, ...] = ("leaks", "-p", pid, "--heap", "managed", "--holders", "--duration", "1ms", "--json", *options)
    result = sonde(*words, timeout_s=600)
    return last_report(result.stdout)["managed"][0], result.stderr


def paths(heap: Report) -> Paths:
    """The bytes and the objects that each keeps alive."""
    return {" -> ".join(holder["path"]): figures(holder) for holder in heap["holders"]}


def total(heap: Report) -> tuple[int, int]:
    roots = [holder for holder in heap["holders"] if len(holder["path"]) == 1]
    return sum(root["bytes"] for root in roots), sum(root["blocks"] for root in roots)
