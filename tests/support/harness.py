"""Running sonde and its targets from a test."""

from __future__ import annotations

import fcntl
import hashlib
import os
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SONDE_BUILD", ROOT / "build"))
SONDE = Path(os.environ.get("SONDE", BUILD / "sonde"))
PROGRAMS = ROOT / "tests" / "programs"
# Toolchains and images that take long to make, kept between checkouts.
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sonde-tests"
TIMEOUT_S = int(os.environ.get("SONDE_TIMEOUT_S", 60))  # against hangs

Word = str | int | Path


class Process:
    """A child in its own process group, which is killed when the `with` block ends."""

    def __init__(self, *command: Word, **options: Any) -> None:
        for stream in ("stdin", "stdout", "stderr"):
            options.setdefault(stream, subprocess.PIPE)
        self.popen: subprocess.Popen[bytes] = subprocess.Popen(
            [str(word) for word in command], bufsize=0, start_new_session=True, **options
        )
        self.pid = self.popen.pid

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            os.killpg(self.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        self.popen.__exit__(None, None, None)

    def send(self, line: str = "") -> None:
        assert self.popen.stdin
        self.popen.stdin.write(f"{line}\n".encode())

    def read_line(self, stream: str = "stdout", timeout_s: float = TIMEOUT_S) -> str:
        """One line without its newline. It reads no further, so finish() sees the rest."""
        pipe = getattr(self.popen, stream)
        line = b""
        while not line.endswith(b"\n"):
            assert select.select([pipe], [], [], timeout_s)[0], f"no line on {stream}: {line!r}"
            byte = pipe.read(1)
            assert byte, f"{stream} ended after {line!r}: {self.finish()}"
            line += byte
        return line[:-1].decode(errors="replace")

    def wait_for(self, text: str, stream: str = "stdout") -> str:
        while text not in (line := self.read_line(stream)):
            pass
        return line

    def finish(self, timeout_s: float = TIMEOUT_S) -> subprocess.CompletedProcess[str]:
        out, err = self.popen.communicate(timeout=timeout_s)
        texts = ((data or b"").decode(errors="replace") for data in (out, err))
        return subprocess.CompletedProcess(self.popen.args, self.popen.returncode, *texts)

    def interrupt(self) -> subprocess.CompletedProcess[str]:
        self.popen.send_signal(signal.SIGINT)
        return self.finish()


def run(
    *command: Word, status: int | None = 0, timeout_s: float = TIMEOUT_S, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Run to the end, and insist on `status` unless it is None."""
    with Process(*command, **options) as process:
        result = process.finish(timeout_s)
    assert status in (None, result.returncode), (
        f"{result.args} exited with {result.returncode}\n{result.stdout}\n{result.stderr}"
    )
    return result


def sonde(*arguments: Word, **options: Any) -> subprocess.CompletedProcess[str]:
    return run(SONDE, *arguments, **options)


@contextmanager
def tracing(script: str, *arguments: Word) -> Iterator[Process]:
    """A quiet sonde whose probes are live."""
    with Process(SONDE, "-q", "-n", 'BEGIN { printf("live\\n"); }', "-n", script, *arguments) as p:
        p.wait_for("live")
        yield p


def wait_until(condition: Callable[[], object], timeout_s: float = TIMEOUT_S) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def open_files(pid: int) -> list[str]:
    """What its descriptors lead to, but for those that it closes meanwhile."""
    names = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            names.append(os.readlink(link))
    return names


def make_once(path: Path, make: Callable[[], object]) -> Path:
    """Call `make` to create `path` unless it has been, also with tests running in parallel."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "a+", encoding="ascii") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (path.exists() and os.fstat(lock.fileno()).st_size):
            make()
            lock.write("made")
    return path


def program(source: str, *flags: str, name: str = "", compiler: str = "") -> Path:
    """Compile tests/programs/SOURCE as Debian would: optimised, and without frame pointers."""
    path = PROGRAMS / source
    compiler = compiler or ("g++" if path.suffix == ".cc" else "gcc")
    digest = hashlib.sha1(path.read_bytes() + repr((compiler, flags)).encode()).hexdigest()
    output = BUILD / "programs" / digest[:12] / (name or path.stem)
    usual = ("-O2", "-g", "-pthread", "-D_GNU_SOURCE")
    return make_once(output, lambda: run(compiler, *usual, path, "-o", output, *flags))


def conda(*packages: str) -> Path:
    """The prefix of an environment with these conda-forge packages, such as "openjdk=21"."""
    if not shutil.which("micromamba"):
        pytest.skip(f"micromamba is not installed, so conda-forge's {packages[0]} can't be had")
    prefix = CACHE / "-".join(packages).replace("=", "-")
    command = ("micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge", *packages)
    return make_once(prefix, lambda: run(*command, timeout_s=600))


def descriptor_notes(pid: int) -> list[str]:
    """What /proc says of each open file. One that is closed meanwhile is left out."""
    notes = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            notes.append(path.read_text())
    return notes
