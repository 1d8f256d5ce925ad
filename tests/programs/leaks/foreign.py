"""Two lines lose blocks from malloc, through the same native frames."""

import ctypes
import sys

libc = ctypes.CDLL(None)


def small() -> None:
    libc.malloc(1000)  # leak small


def large() -> None:
    libc.malloc(3000)  # leak large


print("ready", flush=True)
sys.stdin.readline()
for _ in range(6000):
    small()
    large()
print("done", flush=True)
sys.stdin.readline()
