"""Services with names, cgroups and containers of their own, and a sonde that listens."""

from __future__ import annotations

import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import pytest

from support.harness import SONDE, Process, Word, program, run, wait_until

LIBRARIES = ("/usr", "/lib", "/lib64")


def unique(prefix: str = "svc") -> str:
    return prefix + uuid.uuid4().hex[:10]


def service_program(folder: Path, compiler: str = "gcc") -> Path:
    """A copy under a name that nothing else on the machine has."""
    return Path(shutil.copy(program("fleet/service.c", compiler=compiler), folder / unique()))


class Service(Process):
    def __init__(self, *command: Word, **options: Any) -> None:
        super().__init__(*command, **options)
        self.wait_for("ready")

    def __enter__(self) -> Service:
        return self

    def serve(self, count: int, microseconds: int = 0) -> list[tuple[int, ...]]:
        """The start and the duration of each request."""
        assert self.popen.stdout
        self.send(f"{count} {microseconds}")
        return [tuple(map(int, word.split(b":"))) for word in self.popen.stdout.readline().split()]


@contextmanager
def cgroup(*names: str) -> Iterator[Path]:
    """Nested cgroups without controllers, below one of our own."""
    mounts = re.findall(r"^\S+ (/sys/fs/cgroup\S*) cgroup2 ", Path("/proc/mounts").read_text(), re.M)
    if not mounts:
        pytest.skip("cgroup2 is not mounted")
    top = Path(mounts[0]) / unique("sonde-test-")
    path = top.joinpath(*names)
    path.mkdir(parents=True)
    try:
        yield path
    finally:
        wait_until(lambda: not (path / "cgroup.procs").read_text())
        for folder in [path, *path.parents][: len(names) + 1]:
            folder.rmdir()


def in_cgroup(path: Path, *command: Word) -> list[Word]:
    return ["sh", "-c", 'echo $$ > "$0"/cgroup.procs && exec "$@"', path, *command]


@contextmanager
def container(folder: Path, name: str, command: Sequence[Word], pids: str = "", is_privileged: bool = False) -> Iterator[list[Word]]:
    """The command that runs one. `pids` is "host" or a namespace's path, or else it has its own."""
    bundle = folder / unique("bundle")
    (bundle / "root/app").mkdir(parents=True)
    shutil.copy(str(command[0]), bundle / "root/app")
    shown = [*LIBRARIES, "/etc/alternatives", *(["/sys", "/run/runc"] if is_privileged else [])]
    wanted = ["SYS_ADMIN", "SYS_PTRACE", "BPF", "PERFMON", "DAC_OVERRIDE", "SYSLOG"]
    capabilities = [f"CAP_{word}" for word in wanted if is_privileged]
    namespaces = [] if pids == "host" else [{"type": "pid", **({"path": pids} if pids else {})}]
    configuration = {
        "ociVersion": "1.0.0",
        "root": {"path": "root"},
        "process": {
            "args": [f"/app/{Path(str(command[0])).name}", *map(str, command[1:])],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            *({"destination": path, "type": "bind", "source": path, "options": ["rbind", "ro"]} for path in shown),
        ],
        "linux": {"namespaces": [{"type": "mount"}, *namespaces]},
    }
    (bundle / "config.json").write_text(json.dumps(configuration))
    try:
        yield ["runc", "run", "--bundle", bundle, name]
    finally:
        run("runc", "delete", "--force", name, status=None)


def first_pid(name: str) -> int:
    return int(json.loads(run("runc", "state", name).stdout)["pid"])


def born_ns(pid: int) -> int:
    """On the monotonic clock, and rounded down to a tick."""
    ticks = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])
    suspended_ns = max(time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns() for _ in range(5))
    return ticks * 10**9 // os.sysconf("SC_CLK_TCK") - suspended_ns


class Listening(Process):
    """A sonde on a free port of the loopback address."""

    def __init__(self, *arguments: Word, launcher: Sequence[Word] = ()) -> None:
        super().__init__(*launcher, SONDE, *arguments, "--listen", "0")
        self.port = int(self.wait_for("listening on http://127.0.0.1:", "stderr").rstrip("/").rpartition(":")[2])

    def __enter__(self) -> Listening:
        return self

    def request(self, path: str, method: str = "GET") -> tuple[int, bytes]:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read()

    def get(self, path: str) -> str:
        status, body = self.request(path)
        assert status == 200, body
        return body.decode()

    def metrics(self) -> dict[str, float]:
        lines = (line.rpartition(" ") for line in self.get("/metrics").split("\n") if line and line[0] != "#")
        return {series: float(value) for series, _, value in lines}
