"""Calls getppid() in many kinds of frame. At each, it prints what Python takes its stack to be."""

import asyncio
import gc
import json
import os
import random
import sys
import threading
from typing import Any, Iterator

turn = threading.Lock()


def mark() -> int:
    frame: Any = sys._getframe(1)
    frames = []
    while frame:
        code = frame.f_code
        frames.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    with turn:
        os.getppid()
        print(json.dumps(frames), flush=True)
    return 0


class Shop:
    def __init__(self) -> None:
        self.total = sorted(
            [1],
            key=lambda item: mark(),
        )

    @property
    def price(self) -> Any:
        def nested() -> Any:
            return mark(), self

        return nested()


def numbers() -> Iterator[int]:
    yield 1
    try:
        yield mark()
    finally:
        mark()


def delegate() -> Iterator[int]:
    yield from numbers()


async def fetch(delay: float) -> None:
    await asyncio.sleep(delay)
    mark()


async def serve() -> None:
    await asyncio.gather(fetch(0), fetch(0.001))
    await fetch(0)


def descend(depth: int) -> int:
    return descend(depth - 1) if depth else mark()


def define(name: str, file: str, body: str = "    mark()\n") -> Any:
    names = {"mark": mark}
    exec(compile(f"def {name}():\n{body}", file, "exec"), names)
    return names.pop(name)


def kinds() -> None:
    Shop().price
    sum(1 for _ in delegate())
    asyncio.run(serve())
    descend(20)
    for name in "caf\u00e9", "\u4ef7\u683c", "\U00020000":
        define(name, f"/srv/{name}.py")()


def threads() -> None:
    together = threading.Barrier(6)

    def work(depth: int) -> None:
        together.wait()
        for _ in range(3):
            descend(depth)

    for _ in range(2):  # the second lot has the first one's stacks, and so its thread ids
        workers = [threading.Thread(target=work, args=(depth,)) for depth in range(6)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()


def forks() -> None:
    for _ in range(3):
        if os.fork() == 0:
            descend(1)
            threads()
            os._exit(0)
        os.wait()


def reuse() -> None:
    """Each differs from the last in one thing: its name, its file, or its lines."""
    addresses = []
    for n in range(60):
        function = define(f"f{n // 3:02}", f"<{(n + 1) // 3:02}>", "\n" * ((n + 2) // 3) + "    mark()\n")
        addresses.append(id(function.__code__))
        function()
        del function
        gc.collect(0)  # where a free-threaded build frees it
    assert len(set(addresses)) < 30


def lines() -> None:
    """Functions whose tables are long, and have every form of entry."""
    choose = random.Random(1)
    statements = [
        "mark()",
        "x = 1",
        "x = [\n" + "    id(0),\n" * 9 + "    mark()]",
        "print" + " " * 200 + "or 0",
        "for _ in (\n\n    1, 2):\n        mark()",
        "try:\n        1 / 0\n    except ZeroDivisionError:\n        mark()",
        "id(" + "\n" * 150 + "    mark())",
        "x = " + " + ".join(["id(0)"] * 60),
        "\n" * 5000,
    ]
    for count in 3, 30, 300:
        define("long", "<long>", "".join(f"    {choose.choice(statements)}\n" for _ in range(count)))()


def deep() -> None:
    descend(400)


def many() -> None:
    for n in range(100_000):
        define(f"f{n}", "<many>")()


print("ready", flush=True)
for scene in sys.stdin.readline().split():
    globals()[scene]()
