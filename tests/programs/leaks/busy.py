"""One call of malloc, which is busy with blocks that are freed at once, and leaks a few."""

import ctypes
import sys

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]


def work(rounds: int) -> None:
    for _ in range(rounds):
        libc.malloc(100)  # leak alike
        for _ in range(100):
            libc.free(libc.malloc(100))
        libc.malloc(3000)  # leak larger


print("ready", flush=True)
sys.stdin.readline()
work(2000)
print("done", flush=True)
sys.stdin.readline()
