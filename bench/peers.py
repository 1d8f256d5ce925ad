"""The tracers that sonde is measured beside."""

from __future__ import annotations

import ctypes
import functools
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.debian import unpack_from_debian
from support.harness import CACHE, ROOT, make_once, run

NEWEST_DEBIAN = "trixie"
FIRST_RELEASE = "f4be553"
CLONE_NEWNS = 0x20000


@dataclass(frozen=True)
class Peer:
    name: str  # with its version, for the table
    command: tuple[str, ...]


def mount_tracefs_privately() -> None:
    """bpftrace wants it mounted. Only this process and its later children will see that."""
    if Path("/sys/kernel/tracing/events").exists():
        return
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    run("mount", "--make-rslave", "/")
    run("mount", "-t", "tracefs", "none", "/sys/kernel/tracing")
    run("mount", "-t", "debugfs", "none", "/sys/kernel/debug", status=None)


def versioned(*command: str) -> Peer:
    return Peer(run(*command, "--version").stdout.strip().replace(" v", " "), command)


@functools.cache
def bpftrace() -> Peer:
    """The one in Debian's newest release, or if that can't be had, the installed one."""
    mount_tracefs_privately()
    root = CACHE / f"bpftrace-{NEWEST_DEBIAN}"
    try:
        make_once(root, lambda: unpack_from_debian("bpftrace", NEWEST_DEBIAN, root))
        loader = next(root.glob("usr/lib/*-linux-gnu/ld-linux*"))
        return versioned(
            str(loader), "--library-path", str(loader.parent), str(root / "usr/bin/bpftrace")
        )
    except (AssertionError, StopIteration, subprocess.TimeoutExpired) as problem:
        print(f"using the installed bpftrace, not {NEWEST_DEBIAN}'s: {problem}", file=sys.stderr)
        return versioned("bpftrace")


def first_release() -> Peer:
    """sonde 0.1.0, built from this repository's history."""
    binary = CACHE / f"sonde-{FIRST_RELEASE}"

    def build() -> None:
        with tempfile.TemporaryDirectory() as folder:
            run("git", "-C", ROOT, "archive", "-o", f"{folder}/source.tar", FIRST_RELEASE)
            run("tar", "-C", folder, "-xf", f"{folder}/source.tar")
            run("cmake", "-S", folder, "-B", f"{folder}/build", "-G", "Ninja")
            run("ninja", "-C", f"{folder}/build", "sonde", timeout_s=1200)
            run("cp", f"{folder}/build/sonde", binary)

    return versioned(str(make_once(binary, build)))
