"""A pid namespace that stands for a whole machine, as a sonde inside sees nothing else; and what that sonde costs."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.fleet import Listening
from support.harness import Process, Word, program, run


def copies(folder: Path, count: int, *flags: str) -> list[Path]:
    """Programs that differ in the name of one function, brief_NNN."""
    model = program("stacks/brief.c", "-g0", *flags).read_bytes()
    paths = [folder / f"brief_{number:03}" for number in range(count)]
    for path in paths:
        path.write_bytes(model.replace(b"brief_000", path.name.encode()))
        path.chmod(0o755)
    return paths


def children(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Machine(Process):
    """Its first process prints "ready". It has no network."""

    def __init__(self, *command: Word, **options: Any) -> None:
        super().__init__("unshare", "--pid", "--net", "--fork", "--kill-child", "--mount-proc", *command, **options)
        self.wait_for("ready")

    def __enter__(self) -> Machine:
        return self


@dataclass(frozen=True)
class Usage:
    time_s: float
    processor_s: float
    megabytes: float
    peak_megabytes: float  # since the last reading
    descriptors: int
    table_megabytes: float  # in the map whose values fill a page


def kilobytes(label: str, text: str) -> int:
    return sum(map(int, re.findall(rf"^{label}:\s*(\d+) kB", text, re.M)))


class MachineProfile(Listening):
    def __init__(self, machine: Machine, *arguments: Word) -> None:
        launcher: list[Word] = ["nsenter", "--pid", "--mount", "--target", *children(machine.pid)]
        super().__init__("profile", *arguments, launcher=launcher)
        self.wait_for("profiling", "stderr")
        (self.own_pid,), (first,) = children(self.pid), children(machine.pid)
        (self.server_pid,) = map(int, run("pgrep", "--parent", first, "sonde-http").stdout.split())

    def __enter__(self) -> MachineProfile:
        return self

    def interrupt(self) -> subprocess.CompletedProcess[str]:
        os.kill(self.own_pid, signal.SIGINT)
        return self.finish()

    def usage(self) -> Usage:
        """Of sonde, its HTTP server, and its BPF maps and programs. Those are timed under --max-overhead."""
        own, server = Path(f"/proc/{self.own_pid}"), self.server_pid
        notes = subprocess.run(["grep", "-rsh", "", own / "fdinfo"], capture_output=True, text=True).stdout
        status = (own / "status").read_text()
        (own / "clear_refs").write_text("5")
        # A map that sonde has mapped is resident there too, and a ring twice over.
        mapped = re.findall(r"bpf-map\n(?:.*\n)*?Rss:\s*(\d+)", (own / "smaps").read_text())
        other_bytes = sum(map(int, re.findall(r"memlock:\s*(\d+)", notes))) - 1024 * sum(map(int, mapped))
        other_bytes += 1024 * kilobytes("Pss", Path(f"/proc/{server}/smaps_rollup").read_text())
        ticks = sum(int(word) for pid in (self.own_pid, server) for word in Path(f"/proc/{pid}/stat").read_text().split()[13:15])
        return Usage(
            time.monotonic(),
            ticks / os.sysconf("SC_CLK_TCK") + sum(map(int, re.findall(r"run_time_ns:\s*(\d+)", notes))) / 1e9,
            (1024 * kilobytes("VmRSS", status) + other_bytes) / 1e6,
            (1024 * kilobytes("VmHWM", status) + other_bytes) / 1e6,
            len(os.listdir(own / "fd")),
            sum(map(int, re.findall(r"value_size:\s*40\d\d\n(?:.*\n)*?memlock:\s*(\d+)", notes))) / 1e6,
        )
