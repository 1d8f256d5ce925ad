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


PADDING_BYTES = set(bytes.fromhex("000f1f2e404480846690cc"))


def changed_code(pid: int, name: str = "") -> list[int]:
    """File offsets of the code that differs from the file: the program's, or that with this name.

    A hop stays in its padding for good, as a thread may be parked on it, and leads back nearby.
    """
    name = name or str(Path(f"/proc/{pid}/exe").resolve())
    rows = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    (code,) = (row for row in rows if row[1] == "r-xp" and row[-1].endswith(name))
    start, end = (int(address, 16) for address in code[0].split("-"))
    offset = int(code[2], 16)
    original = Path(code[-1]).read_bytes()[offset:][: end - start]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(start)
        now = memory.read(end - start)
    changed, hop_end = [], 0
    for at in (at for at, (old, new) in enumerate(zip(original, now)) if old != new):
        distance = int.from_bytes(now[at + 1 : at + 5], "little", signed=True)
        if now[at] == 0xE9 and -134 <= distance <= 121 and set(original[at : at + 5]) <= PADDING_BYTES:
            hop_end = at + 5
        elif at >= hop_end:
            changed.append(offset + at)
    return changed


def code_is_as_in_file(pid: int) -> bool:
    """Whether the program's own code holds no breakpoint and no patch."""
    return not changed_code(pid)
