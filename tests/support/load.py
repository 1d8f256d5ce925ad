"""Tracing a Python child through a load whose answer is known."""

from __future__ import annotations

import os
import sys
import textwrap

from support.harness import Process, tracing

PRELUDE = """
import ctypes, fcntl, mmap, os, socket, struct, sys, threading, time
from socket import *
libc = ctypes.CDLL(None)
def own_network():
    assert libc.unshare(0x40000000) == 0
    fcntl.ioctl(socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
"""


def trace_load(script: str, load: str, before: str = "") -> list[str]:
    """The lines printed. `before` runs ahead of sonde. In the script, LOAD is the child's pid,
    and NETWORK the inode of its network namespace."""
    pause = "\nprint('ready', flush=True); input()\n"
    code = PRELUDE + textwrap.dedent(before) + pause + textwrap.dedent(load) + pause
    with Process(sys.executable, "-S", "-c", code) as child:
        child.wait_for("ready")
        script = script.replace("NETWORK", str(os.stat(f"/proc/{child.pid}/ns/net").st_ino))
        with tracing(script.replace("LOAD", str(child.pid))) as tracer:
            child.send()
            child.wait_for("ready")
            ended = tracer.interrupt()
    assert ended.returncode == 0 and "error" not in ended.stderr, ended.stderr
    return [line.replace(str(child.pid), "LOAD") for line in ended.stdout.splitlines() if line]


def totals(probes: str, load: str, before: str = "", only: str = "pid == LOAD") -> dict[str, int]:
    """The sum of arg0 for each probe's name."""
    script = f'{probes} /{only}/ {{ @[probename] = sum(arg0); }} END {{ printa("%s %@d\\n", @); }}'
    return {name: int(sum) for name, sum in map(str.split, trace_load(script, load, before))}
