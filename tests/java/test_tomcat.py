"""A real server: Debian's Tomcat under load."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.harness import Process, tracing
from support.jvm import MODEST, count_script, counts, jdk
from support.tomcat import tomcat_arguments

SERVICE = "HttpServlet:service(HttpServletRequest,HttpServletResponse):"


@contextmanager
def tomcat(release, base):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with Process(jdk(release) / "bin/java", *MODEST, *tomcat_arguments(base, port)) as server:
        server.wait_for("Server startup in", "stderr")
        yield server, port
    Path(f"/tmp/.java_pid{server.pid}").unlink(missing_ok=True)


def keep_asking(port, seconds):
    """Tomcat closes a connection only after it has served and logged the last request."""
    deadline = time.monotonic() + seconds
    request = "GET /page HTTP/1.1\r\nHost: h\r\n"
    while time.monotonic() < deadline:
        with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
            client.sendall((f"{request}\r\n" * 19 + f"{request}Connection: close\r\n\r\n").encode())
            assert client.makefile("rb").read().count(b"hello\n") == 20


def check(release, base, warming_s, load_s):
    def load(seconds):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(keep_asking, [port] * 8, [seconds] * 8))
        return len((base / "served").read_text().splitlines())

    with tomcat(release, base) as (server, port):
        before = load(warming_s)
        with tracing(count_script(SERVICE), "-p", server.pid) as tracer:
            served = load(load_s) - before
            seen = counts(tracer.interrupt().stdout)
    print(f"JDK {release}: {served} requests")
    assert served > 0 and list(seen.values()) == [served, served]


def test_service_is_called_once_for_each_request(tmp_path):
    check(17, tmp_path, 1, 1)


@pytest.mark.long
@pytest.mark.parametrize("release", [17, 21, 25])
def test_a_longer_load(release, tmp_path):
    check(release, tmp_path, 8, 15)
