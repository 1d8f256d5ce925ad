"""What the tests of the pid and USDT providers share."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import NamedTemporaryFile
from typing import Any

from support.harness import Process, Word, program, sonde


@dataclass
class Traced:
    lines: list[str]  # that the script printed, without empty ones
    output: str  # of the command
    notices: str


def notices(result: CompletedProcess[str]) -> str:
    """Standard error without the hint about cost, which depends on the machine's load."""
    return re.sub(r"sonde: probes took .*\n", "", result.stderr)


def trace(script: str, command: Word, *options: Word, **keywords: Any) -> Traced:
    with NamedTemporaryFile("r") as file:
        result = sonde("-q", "-o", file.name, *options, "-n", script, "-c", command, **keywords)
        return Traced([line for line in file.read().split("\n") if line], result.stdout, notices(result))


@contextmanager
def puppet(path: Path | None = None) -> Iterator[Process]:
    with Process(path or program("pid/puppet.c")) as process:
        process.wait_for("ready")
        yield process


def ask(process: Process, line: str) -> str:
    process.send(line)
    return process.read_line()


def plugin() -> Path:
    return program("pid/plugin.c", "-shared", "-fPIC", name="libplugin.so")


def code_is_as_in_file(pid: int) -> bool:
    """Whether the program's own code holds no breakpoint and no patch."""
    path = str(Path(f"/proc/{pid}/exe").resolve())
    rows = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    (code,) = (row for row in rows if row[1] == "r-xp" and row[-1] == path)
    start, end = (int(address, 16) for address in code[0].split("-"))
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(start)
        return memory.read(end - start) == Path(path).read_bytes()[int(code[2], 16) :][: end - start]
