"""Ports for servers, and load on them."""

import re
import socket

from support.harness import PROGRAMS, Process


def free_port() -> int:
    """It is left in TIME_WAIT, so for a minute only a server that names it can have it."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def load(url: str, requests: int, *paths: str) -> int:
    """Has wrk request the paths in turn, and returns its own count."""
    command = ("wrk", "-t1", "-c4", "-d60", "--timeout", "60", "-s", PROGRAMS / "exactly.lua")
    with Process(*command, url, "--", requests, *paths) as wrk:
        wrk.wait_for("all answered", "stderr")
        report = wrk.interrupt().stdout
    assert "Non-2xx" not in report, report
    return int(re.findall(r"(\d+) requests in", report)[0])
