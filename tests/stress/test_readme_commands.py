"""The README's `latency`, `leaks` and D script commands give right answers on Tomcat, redis and php-fpm."""

import json
import re
import socket
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from support.harness import ROOT, SONDE, Process, tracing
from support.jvm import DEBIAN_RELEASE, MODEST, jdk
from support.servers import DOKUWIKI, REDIS, get
from support.tomcat import tomcat_arguments
from support.workload import Workload, children, started

ROUNDS = 3
JAVA = (jdk(DEBIAN_RELEASE) / "bin/java", *MODEST, "-XX:TieredStopAtLevel=1")
TOMCAT = Workload(
    "tomcat",
    lambda run: (*JAVA, *tomcat_arguments(run.folder, run.port)),
    ways=(),
    load=lambda run: get(run, "/page"),
    is_ready=lambda run: "Server startup in" in run.text("stderr"),
)


@dataclass(frozen=True)
class Server:
    workload: Workload
    function: str
    probe: str
    calls_in_a_round: int
    keeps_memory_in: str  # a frame that allocates what the server holds until its end


SERVERS = {
    "tomcat": Server(
        TOMCAT,
        "org.apache.catalina.mapper.Mapper.map(MessageBytes,MessageBytes,String,MappingData)",
        "java$target:CoyoteAdapter:service:entry",
        1,
        r"os::(malloc|reserve_memory|pd_reserve_memory)",
    ),
    "redis": Server(REDIS, "pfaddCommand", "pid$target:a.out:pfaddCommand:entry", 39, r"initServer"),
    "php": Server(
        DOKUWIKI,
        "dokuwiki\\ActionRouter::getInstance",
        "php$target:::request-startup",
        1,
        r"php_module_startup",
    ),
}
each_server = pytest.mark.parametrize("server", SERVERS.values(), ids=SERVERS)


@contextmanager
def warm(workload, *sonde_words):
    with started(workload, sonde_words) as run:
        run.wait_until_ready()
        answer = workload.load(run)
        yield run, lambda: [workload.load(run) for _ in range(ROUNDS)] == [answer] * ROUNDS


@contextmanager
def watching(*words):
    with Process(SONDE, *words) as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        yield tracer


def report_of(tracer):
    ended = tracer.interrupt()
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@each_server
def test_latency_a_script_and_leaks_on_a_running_server(server):
    calls = ROUNDS * server.calls_in_a_round
    with warm(server.workload) as (run, answers_as_before):
        with watching("latency", "-p", run.pid, server.function) as tracer:
            assert answers_as_before()
            report = report_of(tracer)
        assert re.search(rf"FUNCTION\n +{calls}( +[\d.]+ [num]?s){{6}} ", report), report
        with tracing(f"{server.probe} {{ @ = count(); }}", "-p", run.pid) as tracer:
            assert answers_as_before()
            assert report_of(tracer).split() == [str(calls)]
        with watching("leaks", "-p", run.pid) as tracer:
            assert answers_as_before()
            assert re.match(r"(== \w+ heap ==\n)?Outstanding after", report_of(tracer))


@pytest.mark.parametrize(
    "server",
    [pytest.param(server, id=name, marks=[pytest.mark.long] * (name == "tomcat")) for name, server in SERVERS.items()],
)
def test_leaks_of_a_command_names_what_it_keeps(server):
    with warm(server.workload, "leaks", "--top", "0") as (run, _):
        run.stop()
        status, _ = run.outcome()
        report = run.text("report")
        assert run.process.popen.returncode == status
    assert re.match(r"Outstanding after .*: [1-9]\d* bytes", report.rpartition("== Native heap ==\n")[2]), report[:1000]
    assert re.search(server.keeps_memory_in, report.partition("Still reachable")[2]), report[:5000]


def test_leaks_finds_the_values_that_redis_was_given():
    size, count = 50_000, 40
    with warm(REDIS) as (run, _), watching("leaks", "--json", "-p", run.pid) as tracer:
        with socket.create_connection(("127.0.0.1", run.port)) as client:
            requests = [f"SETRANGE key{number} {size - 1} x" for number in range(count)] + ["QUIT\r\n"]
            client.sendall("\r\n".join(requests).encode())
            assert client.makefile().read().count(f":{size}") == count
        largest = json.loads(report_of(tracer))["stacks"][0]
    assert largest["blocks"] == count and size * count <= largest["bytes"] < 1.25 * size * count
    assert "setrangeCommand" in [frame.get("function") for frame in largest["frames"]]


def test_the_demo_script_sees_a_worker_compile_the_wiki():
    script = (ROOT / "demo/compile_time.d").read_text().replace(":php:", ":a.out:")
    with started(DOKUWIKI) as run:
        run.wait_until_ready()
        first, second = children(run.pid)
        with tracing(script, "-p", first) as one, tracing(script, "-p", second) as other:
            DOKUWIKI.load(run)
            reports = report_of(one) + report_of(other)
    assert len(re.findall(r"^compiled a file in \d+ us$", reports, re.M)) > 50, reports
