"""A program that checks itself, and one run of it: alone, or as sonde's -c command."""

from __future__ import annotations

import fcntl
import os
import select
import shlex
import signal
import struct
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import pytest

from support.harness import SONDE, Process, Word, wait_until
from support.loopback import free_port, is_listening
from support.ways import Way

# From <linux/pidfd.h>: the one way to learn how another process's child ended.
PIDFD_GET_INFO = 0xC040FF0B
PIDFD_INFO_EXIT = 8
PIDFD_INFO = struct.Struct("Q52xi")


def read_or_nothing(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def stat_fields(pid: int) -> list[str]:
    """Those of /proc/PID/stat from the state on, or none if the process has been reaped."""
    return read_or_nothing(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()


def is_running(pid: int) -> bool:
    return bool(read_or_nothing(Path(f"/proc/{pid}/statm")).strip("0 \n"))


def children(pid: int) -> list[int]:
    return [int(word) for word in read_or_nothing(Path(f"/proc/{pid}/task/{pid}/children")).split()]


def has_mapped(name: str) -> Callable[[Run], bool]:
    return lambda run: name in read_or_nothing(Path(f"/proc/{run.pid}/maps"))


def has_printed(run: Run) -> bool:
    return (run.folder / "stdout").stat().st_size > 0


def listens(run: Run) -> bool:
    return is_listening(run.port)


@dataclass(frozen=True)
class Workload:
    """
    Without `load`, the program runs to its end. With it, it is a server: `load` is called over and
    over, must give the same answer each time, and at last the server gets `stop_signal`.
    """

    name: str
    command: Callable[[Run], Sequence[Word]]  # it may first put files in run.folder, where it runs
    ways: Sequence[Way]
    load: Callable[[Run], object] | None = None
    stop_signal: int = signal.SIGTERM
    result: Callable[[Run], object] = lambda run: run.text("stdout")  # compared, with the exit status
    is_ready: Callable[[Run], bool] = has_mapped("libc.so")  # for the load, and for -p
    environment: Mapping[str, str] = field(default_factory=dict)
    traces_children: bool = False  # -p also picks among the program's children
    longest_stay_s: float = 0.1  # how long a -p stays once it is live
    timeout_s: float = 120


class Run:
    """The files "stdout" and "stderr" in `folder` are the program's. Under -c, sonde shares them."""

    def __init__(self, workload: Workload, folder: Path, resources: ExitStack) -> None:
        self.workload = workload
        self.folder = folder
        self.resources = resources  # closed after the program has ended
        self.client: Any = None  # for a load that keeps its connection
        self.port = free_port()
        self.pid = 0
        self.pidfd = -1
        self.process: Process  # the program, or the sonde that started it

    def text(self, name: str) -> str:
        return read_or_nothing(self.folder / name)

    def has_ended(self, within_s: float = 0) -> bool:
        return bool(select.select([self.pidfd], [], [], within_s)[0])

    def wait_until_ready(self) -> None:
        wait_until(lambda: self.has_ended() or self.workload.is_ready(self), self.workload.timeout_s)

    def stop(self) -> None:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.pidfd, self.workload.stop_signal)

    def wait_status(self) -> int:
        fields = stat_fields(self.pid)
        if fields and fields[0] == "Z":
            return int(fields[49])
        request = PIDFD_INFO.pack(PIDFD_INFO_EXIT, 0)
        try:
            mask, status = PIDFD_INFO.unpack(fcntl.ioctl(self.pidfd, PIDFD_GET_INFO, request))
        except OSError:
            mask = 0
        if not mask & PIDFD_INFO_EXIT:
            pytest.skip("before Linux 6.15, only sonde can learn how its command ended")
        return int(status)

    def outcome(self) -> tuple[int, object]:
        """Waits for the end, and returns the exit status and the result."""
        assert self.has_ended(self.workload.timeout_s), "the program hangs"
        if self.process.pid != self.pid:
            self.process.popen.wait(self.workload.timeout_s)
        return os.waitstatus_to_exitcode(self.wait_status()), self.workload.result(self)


def command_of(tracer: Process, run: Run) -> int:
    while not (pids := children(tracer.pid)):
        assert tracer.popen.poll() is None, f"sonde started no command: {run.text('stderr')}"
        select.select([], [], [], 0.001)
    return pids[0]


def terminate(pidfd: int) -> None:
    """php-fpm leaves the process group, which is all that a Process ends."""
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(pidfd, signal.SIGTERM)


@contextmanager
def started(workload: Workload, sonde_words: Sequence[Word] = ()) -> Iterator[Run]:
    """With `sonde_words`, sonde starts the program, and writes its own output to the file "report"."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sonde-stress-")))
        folder.chmod(0o755)  # some servers give up root
        run = Run(workload, folder, stack)
        command = workload.command(run)
        if sonde_words:
            command = (SONDE, *sonde_words, "-o", folder / "report", "-c", shlex.join(map(str, command)))
        streams = {name: stack.enter_context((folder / name).open("ab")) for name in ("stdout", "stderr")}
        options = {"stdin": DEVNULL, "cwd": folder, "env": {**os.environ, **workload.environment}}
        run.process = stack.enter_context(Process(*command, **options, **streams))
        run.pid = command_of(run.process, run) if sonde_words else run.process.pid
        run.pidfd = os.pidfd_open(run.pid)
        stack.callback(os.close, run.pidfd)
        stack.callback(terminate, run.pidfd)
        stack.callback(Path(f"/tmp/.java_pid{run.pid}").unlink, missing_ok=True)
        yield run
