"""latency's --requests, --queries and --outgoing, in PHP."""

import json
import shutil
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.harness import SONDE, Process, run, sonde
from support.loopback import free_port
from support.php import DEBIAN, SCRIPTS, apache_site, fpm_site, jit, php
from support.servers import AS_NOBODY, newest
from support.wordpress import mariadb, require_long_packages, wordpress

LONG = (pytest.mark.long, pytest.mark.timeout(900))


class Backend(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(self.server.delay_s if self.path == "/slow" else 0)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def backend(delay_s):
    with ThreadingHTTPServer(("127.0.0.1", 0), Backend) as server:
        server.delay_s = delay_s
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server.server_port
        server.shutdown()


class Answer:
    def __init__(self, result):
        *self.calls, summary = map(json.loads, result.stdout.splitlines())
        self.rows = {row["key"]: row for row in summary["functions"]}
        self.counts = {key: row["calls"] for key, row in self.rows.items()}
        told = [line for line in result.stderr.splitlines() if "without their compiled code" not in line]
        assert not told or "Ctrl-C" in told[-1], result.stderr


def ask(pid, work, *options):
    with Process(SONDE, "latency", "--json", *options, "-p", pid) as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        work()
        time.sleep(0.2)  # a response is sent before its request ends
        return Answer(tracer.interrupt())


def ask_client(extensions, arguments, *options, settings=()):
    settings = (*settings, *(f"extension={name}" for name in extensions.split()))
    with Process(*php(DEBIAN, *settings), SCRIPTS / "clients.php", *arguments) as client:
        client.wait_for("ready")
        with Process(SONDE, "latency", "--json", *options, "-p", client.pid) as tracer:
            tracer.wait_for("Ctrl-C", "stderr")
            client.send()
            assert client.finish().returncode == 0
            return Answer(tracer.finish())


def line_of(path, text):
    (number,) = (n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)
    return f"{path}:{number}"


@pytest.mark.parametrize("serve", [fpm_site, pytest.param(apache_site, marks=LONG)])
def test_requests_are_counted_by_path_and_parameter(serve):
    paths = ["/users/7", "/users/8?page=2", "/?xdo=1&do=save&dot=2", "/?id=4&do=a&do=list", "/slow?do="]
    with serve() as site:
        options = ("--requests", "--param", "do", "--param", "id")
        answer = ask(site.master.pid, lambda: site.load(100, *paths), *options)
    assert answer.counts == {"/users/{n}": 40, "/?do=save": 20, "/?do=list&id=4": 20, "/slow": 20}
    assert answer.rows["/slow"]["min_ns"] >= 4_000_000


def test_a_function_is_timed_by_parameter():
    with fpm_site() as site:
        options = ("--json", "--by-uri", "--uri", "*do=s*", "--param", "do", "-p", site.master.pid)
        with Process(SONDE, "latency", *options, "App\\Repo::find") as tracer:
            tracer.wait_for("Ctrl-C", "stderr")
            site.load(30, "/?do=save&id=1", "/?do=list", "/a?do=send")
            rows = json.loads(tracer.interrupt().stdout)["functions"]
    assert {row["uri"]: row["calls"] for row in rows} == {"/?do=save": 20, "/a?do=send": 20}


def test_a_request_that_fails_counts_as_an_exception():
    def get_all():
        for path in ("/fail", "/fine", "/fail", "/fine", "/fine", "/fine"):
            connection = HTTPConnection("127.0.0.1", site.port)
            connection.request("GET", path)
            connection.getresponse().read()
            connection.close()

    with fpm_site() as site:
        (site.root / "index.php").write_text("<?php $_SERVER['REQUEST_URI'] === '/fail' and throw new Error;")
        rows = ask(site.master.pid, get_all, "--requests").rows
    assert {key: (r["calls"], r["exceptions"]) for key, r in rows.items()} == {"/fail": (2, 2), "/fine": (4, 0)}


def test_a_parameter_needs_requests():
    assert "goes with --requests" in sonde("latency", "--param", "a", "f", "-c", "true", status=2).stderr


@pytest.mark.parametrize("settings", [(), *(pytest.param(jit(m), marks=LONG) for m in ("tracing", "function"))])
def test_queries_of_pdo(settings):
    answer = ask_client("pdo pdo_sqlite", ["sqlite"], "--queries", "--slower-than", "1ns", settings=settings)
    once = ("create table t (a)", "BEGIN", "COMMIT", "select nothing")
    assert answer.counts == {"insert into t values (?)": 5, "select a from t where a = ?": 5, **Counter(once)}
    assert answer.rows["select nothing"]["exceptions"] == 1
    (call,) = (call for call in answer.calls if call["query"] == "select a from t where a = 3")
    assert call["line"] == line_of(SCRIPTS / "clients.php", "select a from t")


def test_outgoing_calls_of_curl_and_streams():
    with backend(0.1) as port:
        answer = ask_client("curl", ["http", port], "--outgoing")
    own = {"/init/{n}": 1, "/array": 2, "/slow": 1, "/stream/{n}": 2, " (connecting)": 2}
    assert answer.counts == {f"127.0.0.1:{port}{path}": count for path, count in own.items()}
    assert answer.rows[f"127.0.0.1:{port}/slow"]["min_ns"] >= 100_000_000


def test_a_listed_url_has_no_credentials():
    with backend(0) as port:
        answer = ask_client("curl", ["http", port], "--outgoing", "--slower-than", "1ns")
    assert f"http://***@127.0.0.1:{port}/stream/7" in [call["destination"] for call in answer.calls]
    assert "secret" not in str(answer.calls) + str(answer.rows)


@pytest.mark.long
def test_queries_of_pgsql():
    require_long_packages()
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, "nobody")
        run(*AS_NOBODY, newest("lib/postgresql/*/bin/initdb"), "-NAtrust", folder, cwd=folder)
        options = (f"-D{folder}", f"-p{port}", f"-k{folder}", "-h127.0.0.1")
        with Process(*AS_NOBODY, newest("lib/postgresql/*/bin/postgres"), *options, cwd=folder) as server:
            server.wait_for("ready to accept", "stderr")
            counts = ask_client("pgsql", ["postgres", port], "--queries").counts
            server.interrupt()
    assert counts == {"select ? as a": 2, **Counter(f"select $1::int as {name}" for name in "bccd")}


@pytest.fixture(scope="module")
def database():
    require_long_packages()
    with mariadb() as server:
        yield server


@pytest.fixture(scope="module")
def blog(database):
    with backend(1.5) as port, wordpress(database, port) as site:
        assert "Hello world!" in site.get("/")
        yield site


@pytest.mark.long
@pytest.mark.timeout(900)
def test_queries_of_mysqli(database):
    counts = ask_client("mysqlnd mysqli pdo pdo_mysql", ["mariadb", database.socket], "--queries").counts
    names = ("method", "at_once", "plain", "pdo", *"aabbccddee")
    assert counts == Counter([*(f"select ? as {name}" for name in names), "do ?", "(prepared earlier)"])


@pytest.mark.long
@pytest.mark.timeout(900)
def test_wordpress_requests_are_those_served(blog):
    paths = ("/", "/?p=1", "/?feed=rss2", "/?p=1&replytocom=0")
    answer = ask(blog.master.pid, lambda: blog.load(80, *paths), "--requests", "--param", "p")
    assert answer.counts == {"/": 40, "/?p=1": 40}


@pytest.mark.long
@pytest.mark.timeout(900)
def test_wordpress_queries_are_those_in_the_databases_log(blog, database):
    database.ask("truncate mysql.general_log; set global general_log = 1")
    options = ("--queries", "--slower-than", "1ns")
    answer = ask(blog.master.pid, lambda: blog.load(80, "/", "/?p=1", "/?s=hello"), *options)
    database.ask("set sql_log_off = 1; set global general_log = 0")
    logged = database.ask("select hex(argument) from mysql.general_log where command_type = 'Query'")
    texts = [bytes.fromhex(text).decode() for text in logged[:-1]]

    def tally(queries):
        """The log has them trimmed, and sonde has them cut."""
        return Counter(query.strip()[:900] for query in queries)

    assert len(texts) > 1000 and sum(answer.counts.values()) == len(texts)
    assert tally(call["query"] for call in answer.calls) == tally(texts)


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "question, member, planted, text, code",
    [
        ("queries", "query", "query", "SELECT SLEEP(1.5)", "SLEEP"),
        ("outgoing", "destination", "call", "/slow", "wp_remote_get"),
    ],
)
def test_one_command_finds_what_was_planted_in_wordpress(blog, question, member, planted, text, code):
    def browse():
        blog.load(12, "/", "/?planted=nothing")
        blog.get("/index.php?planted=query")
        blog.get("/index.php?planted=call")

    options = (f"--{question}", "--slower-than", "1400ms", "--param", "planted")
    (call,) = ask(blog.master.pid, browse, *options).calls
    assert text in call[member] and call["uri"] == f"/index.php?planted={planted}"
    assert call["line"] == line_of(blog.root / "wp-content/mu-plugins/planted.php", code)
