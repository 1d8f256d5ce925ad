"""A real Prometheus scrapes three sondes, each on a service in a container of its own."""

import json
import math
import re
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest
from support.fleet import Listening, Service, born_ns, container, first_pid, service_program, unique
from support.harness import Process, wait_until

COUNT = "sum(sonde_call_duration_seconds_count)"


def query(port, expression):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", "/api/v1/query?" + urlencode({"query": expression}))
        response = connection.getresponse()
        found = json.load(response)["data"]["result"] if response.status == 200 else []
    return float(found[0]["value"][1]) if found else None


@pytest.mark.long
@pytest.mark.timeout(300)
def test_counts_and_the_99th_percentile_hold_across_a_restart(tmp_path):
    paths = [service_program(tmp_path, compiler) for compiler in ("gcc", "gcc", "musl-gcc")]
    names = [unique("box") for _ in paths]
    with ExitStack() as stack:
        commands = [stack.enter_context(container(tmp_path, name, [path])) for name, path in zip(names, paths)]
        services = [stack.enter_context(Service(*command)) for command in commands]
        tracers = [stack.enter_context(Listening("latency", "--container", name, "handle")) for name in names]
        for tracer in tracers:
            tracer.wait_for("Ctrl-C", "stderr")
        job = {"job_name": "sonde", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{t.port}" for t in tracers]}]}
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        prometheus = stack.enter_context(Process("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0", cwd=tmp_path))
        port = int(re.search(r"127\.0\.0\.1:(\d+)", prometheus.wait_for("Listening on", "stderr"))[1])

        served = [request for service in services for request in service.serve(300, 150) + service.serve(8, 150000)]
        wait_until(lambda: query(port, COUNT) == len(served))
        true_p99 = sorted(duration for _, duration in served)[math.ceil(len(served) * 0.99) - 1] / 1e9
        bounds = sorted({float(bound) for bound in re.findall(r'le="(.*?)"', tracers[0].get("/metrics"))})
        p99 = query(port, "histogram_quantile(0.99, sum by (le) (sonde_call_duration_seconds_bucket))")
        assert [bound < p99 for bound in bounds] == [bound < true_p99 for bound in bounds]

        services[0].finish()
        restarted = stack.enter_context(Service(*commands[0]))
        again = restarted.serve(1000, 2000)
        gap_end_ns = born_ns(first_pid(names[0])) + tracers[0].metrics()["sonde_unobserved_seconds_total"] * 1e9
        in_gap = sum(start <= gap_end_ns for start, _ in again)
        counted = sum(value for tracer in tracers for series, value in tracer.metrics().items() if "seconds_count" in series)
        wait_until(lambda: query(port, COUNT) == counted)
        missed = len(served) + len(again) - counted
        print(f"served {len(served) + len(again)}, missed {missed}, in the gap {in_gap}; p99 {p99} for {true_p99}")
        assert 0 <= missed <= in_gap < len(again)
        assert query(port, "sum(resets(sonde_call_duration_seconds_bucket[5m]))") == 0
        assert query(port, "sum(sonde_late_processes_total)") == 1
