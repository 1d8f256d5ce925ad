"""Debian's servers as workloads, each with a load whose answer never changes."""

from __future__ import annotations

import shutil
import socket
from collections.abc import Sequence
from pathlib import Path

from support.harness import Word
from support.ways import native_ways
from support.workload import Run, Workload, listens


def installed(name: str) -> Path:
    return Path(shutil.which(name) or f"/usr/sbin/{name}").resolve()


def redis_command(run: Run) -> Sequence[Word]:
    return ("redis-server", "--bind", "127.0.0.1", "--port", run.port, "--save", "", "--logfile", "log")


def redis_load(run: Run) -> bytes:
    requests = ["FLUSHALL ASYNC"]
    for number in range(1, 40):
        requests += [f"APPEND text {'x' * number * 20}", f"ZADD ranks {number * 7 % 13} n{number}"]
        requests += [f"LPUSH list {number}", f"HSET hash f{number % 9} {number}", f"PFADD seen {number}"]
    requests += ["GET text", "ZRANGE ranks 0 -1 WITHSCORES", "SORT list", "HGETALL hash", "PFCOUNT seen"]
    # A Lua error is a longjmp.
    requests += ["EVAL \"return {pcall(error, 'e'), redis.sha1hex(redis.call('GET', 'text'))}\" 0", "QUIT"]
    with socket.create_connection(("127.0.0.1", run.port), timeout=60) as client:
        client.sendall("".join(f"{request}\r\n" for request in requests).encode())
        answer = client.makefile("rb").read()
    assert b"\n-" not in answer and answer.endswith(b"+OK\r\n"), answer
    return answer


REDIS = Workload(
    "redis",
    redis_command,
    native_ways("a.out", lambda: installed("redis-server"), wide=["a.out:"], hot=["a.out:dictFind", "libc:write"]),
    load=redis_load,
    is_ready=listens,
)
