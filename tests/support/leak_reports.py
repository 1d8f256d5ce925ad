"""Running `sonde leaks`, and reading its reports."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from support.harness import PROGRAMS, SONDE, Process, Word, program, run, sonde

Report = dict[str, Any]
TRACKERS = {"agent": (), "ebpf": ("--no-agent",)}
CLASSES = ("lost", "indirectly_lost", "possibly_lost", "reachable")


def built(source: str, *flags: str, **options: str) -> Path:
    return program(f"leaks/{source}", *flags, **options)


def last_report(output: str) -> Report:
    report: Report = json.loads(output.splitlines()[-1])
    assert report["final"]
    return report


def report_of(command: Word, *arguments: Word, **options: Any) -> Report:
    return last_report(sonde("leaks", "--json", "-c", command, *arguments, **options).stdout)


@contextmanager
def attached(pid: int, *arguments: Word) -> Iterator[Process]:
    """A sonde that is tracking the process, and writes JSON."""
    with Process(SONDE, "leaks", "--json", "-p", pid, *arguments) as tracker:
        tracker.wait_for("tracking process", "stderr")
        yield tracker


def figures(amount: Report) -> tuple[int, int]:
    return amount["bytes"], amount["blocks"]


def by_mark(report: Report, source: str) -> dict[str, Report]:
    """The stacks whose top frame is a line of the source that ends in `leak NAME`, by NAME."""
    lines = (PROGRAMS / "leaks" / source).read_text().splitlines()
    found = {}
    for stack in report["stacks"]:
        top = stack["frames"][0]
        if (top["file"] or "").endswith(f"/{source}"):
            if mark := re.search(r"[/*] leak (\w+)", lines[top["line"] - 1]):
                assert mark[1] not in found, f"{mark[1]} is the top of two stacks"
                found[mark[1]] = stack
    return found


def planted(report: Report, source: str) -> dict[str, tuple[int, int]]:
    return {name: figures(stack) for name, stack in by_mark(report, source).items()}


def classes(report: Report) -> dict[str, tuple[int, int]]:
    return {name: figures(report[name]) for name in CLASSES}


def valgrind_classes(*command: Word) -> dict[str, tuple[int, int]]:
    # In its usual low addresses, any small number of the loader's may seem to point into a block.
    summary = run("valgrind", "--aspace-minaddr=0x200000000", *command, status=None).stderr.replace(",", "")
    found = re.findall(r"(?:lost|still reachable): (\d+) bytes in (\d+) blocks", summary)
    assert len(found) == len(CLASSES), summary
    return {name: (int(size), int(count)) for name, (size, count) in zip(CLASSES, found)}


@contextmanager
def redis_server(folder: Path) -> Iterator[tuple[Process, Path]]:
    """A server, and the socket that it listens on."""
    socket = folder / "redis.sock"
    options = ("--port", 0, "--unixsocket", socket, "--save", "", "--dir", folder)
    with Process("redis-server", *options) as server:
        server.wait_for("ready to accept")
        yield server, socket


def load_redis(socket: Path, requests: int, commands: str) -> None:
    shape = ("-c", 10, "-P", 32, "-r", 20000, "-d", 100)
    run("redis-benchmark", "-q", "-s", socket, "-n", requests, "-t", commands, *shape)
