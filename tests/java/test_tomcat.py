"""A real server: Debian's Tomcat under wrk."""

import socket
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.harness import Process, run, tracing, wait_until
from support.jvm import MODEST, count_script, counts, jdk
from support.tomcat import tomcat_arguments

SERVICE = "HttpServlet:service(HttpServletRequest,HttpServletResponse):"


@contextmanager
def tomcat(release, base):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with Process(jdk(release) / "bin/java", *MODEST, *tomcat_arguments(base, port)) as server:
        server.wait_for("Server startup in", "stderr")
        yield server, f"http://127.0.0.1:{port}/page"
    Path(f"/tmp/.java_pid{server.pid}").unlink(missing_ok=True)


def is_idle(port_url):
    """No connection to the server is left for it to serve or close."""
    port = f":{int(port_url.split(':')[2].split('/')[0]):04X}"
    tables = (Path(f"/proc/net/{name}") for name in ("tcp", "tcp6"))
    rows = [line.split() for table in tables if table.exists() for line in table.open()]
    return not any(row[1].endswith(port) and row[3] in ("01", "08") for row in rows)


def check(release, base, warming_s, load_s):
    def load(seconds):
        run("wrk", "-t1", "-c8", f"-d{seconds}s", url)
        wait_until(lambda: is_idle(url))
        return len((base / "served").read_text().splitlines())

    with tomcat(release, base) as (server, url):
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
