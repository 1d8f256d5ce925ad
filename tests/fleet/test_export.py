"""--listen: what is served, as Prometheus's and Go's tools read it, and the limits of the server."""

import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from support.fleet import Listening, Service, cgroup, container, in_cgroup, service_program, unique
from support.harness import SONDE, Process, open_files, run, wait_until
from support.loopback import free_port, is_listening

HANDLE = "sonde_call_duration_seconds_%s{function=\"%s:handle\"%s}"


def check_with_promtool(tracer, folder):
    (folder / "metrics").write_text(tracer.get("/metrics"))
    with open(folder / "metrics", "rb") as metrics:
        run("promtool", "check", "metrics", stdin=metrics)


def pprof(tracer, path, folder):
    url = f"http://127.0.0.1:{tracer.port}/debug/pprof/{path}"
    environment = {"PPROF_TMPDIR": str(folder), "HOME": str(folder), "PATH": "/usr/bin"}
    return run("go", "tool", "pprof", "-raw", url, env=environment).stdout


def server_of(tracer):
    """Its directory in /proc. It has sonde's command line, which is unique."""
    line = Path(f"/proc/{tracer.pid}/cmdline").read_bytes()
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if (folder / "comm").read_bytes() == b"sonde-http\n" and (folder / "cmdline").read_bytes() == line:
                return folder
        except OSError:
            continue
    raise AssertionError("no server")


def test_latency_counts_on_across_a_restart(tmp_path):
    path = service_program(tmp_path)
    with Listening("latency", "--name", path.name, "--by", "arg0", "--by", "execname", "handle") as tracer:
        assert tracer.metrics()["sonde_targets"] == 0
        for served in (10, 20):
            with Service(path) as service:
                tracer.wait_for(f"tracing pid {service.pid} ", "stderr")
                service.serve(10, 3000)
                metrics = tracer.metrics()
            labels = f',arg0="3000",execname="{path.name}"'
            assert metrics[HANDLE % ("count", path.name, labels)] == served
            assert metrics[HANDLE % ("bucket", path.name, labels + ',le="0.0025"')] == 0
            assert metrics[HANDLE % ("bucket", path.name, labels + ',le="60"')] == served
            assert metrics[HANDLE % ("sum", path.name, labels)] >= served * 0.003
        assert metrics["sonde_late_processes_total"] == 2 and metrics["sonde_unobserved_seconds_total"] >= 0.2
        assert re.search(r" 20 .*handle", tracer.get("/"))
        assert tracer.request("/debug/pprof/heap") == (404, b"sonde leaks serves this\n")
        check_with_promtool(tracer, tmp_path)
        assert re.search(r" 20 .*handle", tracer.interrupt().stdout)


def test_aggregations_keep_their_names_and_text_stays_text(tmp_path):
    script = r"""BEGIN { @reads_total["a\"} 1\n<b>\\\xff"] = sum(3); @least = min(-4); @ = count();
                         @sizes = quantize(5); @sizes = quantize(8); @steps = lquantize(-7, -10, 10, 5); }
                 pid$target::handle:entry { @many[++calls] = count(); }"""
    with Service(service_program(tmp_path)) as service, Listening("-p", service.pid, "-n", script) as tracer:
        tracer.wait_for("matched", "stderr")
        service.serve(1200)
        metrics = tracer.metrics()
        assert metrics[r'reads_total{key0="a\"} 1\\x0a<b>\\\\xff"}'] == 3
        assert (metrics["least"], metrics["sonde_aggregation"]) == (-4, 1)
        assert [metrics[f'sizes_bucket{{le="{bound}"}}'] for bound in (3, 7, 15)] == [0, 1, 2]
        assert [metrics[f'steps_bucket{{le="{bound}"}}'] for bound in (-11, -6)] == [0, 1]
        many = [value for series, value in metrics.items() if series.startswith("many{")]
        assert (len(many), sum(many), metrics['many{overflow="true"}']) == (1001, 1200, 200)
        assert metrics["sonde_overflowing_series"] == 200
        page = tracer.get("/")
        assert "<b>" not in page and "&#60;b&#62;" in page
        check_with_promtool(tracer, tmp_path)


def test_a_containers_heap_and_profile_have_labels(tmp_path):
    path, name = service_program(tmp_path), unique("box")
    with container(tmp_path, name, [path]) as command, Service(*command) as service:
        with Listening("leaks", "--container", name) as tracer:
            tracer.wait_for("Ctrl-C", "stderr")
            service.serve(25)
            (outstanding,) = (value for series, value in tracer.metrics().items() if 'bytes{site="handle < main' in series)
            assert outstanding == 25000
            heap = pprof(tracer, "heap", tmp_path)
            assert re.search(rf"inuse_space.* 25000: [^\n]*\n\s*container:\[{name}\] process:\[{path.name}\].* handle ", heap, re.S)
            assert "handle" in tracer.get("/flamegraph") and "flamegraph" in tracer.get("/")
            check_with_promtool(tracer, tmp_path)
            assert tracer.interrupt().returncode == 0
        with Listening("profile", "--container", name) as tracer, ThreadPoolExecutor() as pool:
            profile = pool.submit(pprof, tracer, "profile?seconds=1", tmp_path)
            while not profile.done():
                service.serve(1, 20000)
                time.sleep(0.05)
            assert re.search(rf"cpu/nanoseconds.*container:\[{name}\] process:\[{path.name}\].* handle ", profile.result(), re.S)
            assert tracer.metrics()["sonde_profile_samples_total"] > 0 and "handle" in tracer.get("/flamegraph")
            check_with_promtool(tracer, tmp_path)


def test_a_profile_labels_requests(tmp_path):
    (tmp_path / "page.php").write_text("<?php for ($end = microtime(true) + 0.1; microtime(true) < $end;);")
    port = free_port()
    with cgroup() as group, Process(*in_cgroup(group, "php", "-n", "-q", "-S", f"127.0.0.1:{port}", "-t", tmp_path)):
        wait_until(lambda: is_listening(port))
        with Listening("profile", "--cgroup", group) as tracer, ThreadPoolExecutor() as pool:
            profile = pool.submit(pprof, tracer, "profile?seconds=1", tmp_path)
            while not profile.done():
                with closing(HTTPConnection("127.0.0.1", port)) as connection:
                    connection.request("GET", "/page.php")
                    connection.getresponse().read()
                time.sleep(0.1)
            assert "uri:[/page.php]" in profile.result()


@pytest.fixture(name="idle")
def idle_sonde():
    with Listening("-n", f'BEGIN {{ @a["{unique()}"] = count(); }}') as tracer:
        tracer.wait_for("matched", "stderr")
        yield tracer


def test_the_server_has_no_privileges_and_ends_with_sonde(idle):
    server = server_of(idle)
    status = dict(line.split(":\t", 1) for line in (server / "status").read_text().splitlines() if ":\t" in line)
    assert status["Uid"].split() == ["65534"] * 4 and int(status["CapPrm"], 16) == int(status["CapEff"], 16) == 0
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    assert not [name for name in open_files(int(server.name)) if "bpf" in name]
    idle.popen.kill()
    wait_until(lambda: f"0100007F:{idle.port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text(), 10)


def test_bad_requests_are_refused(idle):
    for path in ("/etc/passwd", "/metrics/../x", "/debug/pprof/"):
        assert idle.request(path)[0] == 404
    for seconds in ("0", "-1", "301", "1x", ""):
        assert idle.request(f"/debug/pprof/profile?seconds={seconds}")[0] == 400
    assert idle.request("/metrics", "POST")[0] in (405, 501)
    assert idle.request("/" + "a" * 10000)[0] in (400, 413)
    assert "sonde_targets" in idle.metrics()


def test_idle_endless_and_many_requests_keep_nobody_out(idle):
    def resident_kib():
        return int(re.search(r"RssAnon:\s*(\d+)", (server_of(idle) / "status").read_text())[1])

    def connect():
        return socket.create_connection(("127.0.0.1", idle.port), timeout=20)

    before = resident_kib()
    with ExitStack() as stack:
        for start in (b"GET /", b"GET / HTTP/1.1\r\nA: ", b"GET /metrics HTTP/1.1\r\n\r\n"):
            with connect() as endless, pytest.raises(ConnectionError):
                endless.sendall(start + b"a" * (64 << 20))
        idlers = [stack.enter_context(connect()) for _ in range(200)]
        with ThreadPoolExecutor(16) as pool:
            assert set(pool.map(lambda _: idle.request("/metrics")[0], range(100))) == {200}
        for _ in range(100):  # which leave before their answers
            with connect() as hasty:
                hasty.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        wait_until(lambda: idle.request("/metrics")[0] == 200)
        assert idlers[0].recv(1) == b""
    assert resident_kib() - before < 2048


@pytest.mark.long
def test_a_request_that_trickles_is_cut_off(idle):
    with socket.create_connection(("127.0.0.1", idle.port)) as slow, pytest.raises(ConnectionError):
        for _ in range(100):
            slow.sendall(b"G")
            time.sleep(0.1)


def test_a_place_that_is_wrong_or_taken_is_explained(idle):
    for place, message in (("x", "takes [ADDRESS:]PORT"), ("70000", "takes"), (":80", "takes"), (idle.port, "a port of its own")):
        assert message in run(SONDE, "-n", "BEGIN", "--listen", place, status=1).stderr
