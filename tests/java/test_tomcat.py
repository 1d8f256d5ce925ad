"""A real server: Debian's Tomcat under load."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import tracing
from support.jvm import count_script, counts
from support.tomcat import ask_tomcat, tomcat

SERVICE = "HttpServlet:service(HttpServletRequest,HttpServletResponse):"


def keep_asking(port, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        ask_tomcat(port, "/page", 20)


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
