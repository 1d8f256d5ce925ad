"""Servers as workloads, each with a load whose answer never changes."""

from __future__ import annotations

import gzip
import hashlib
import re
import shutil
import signal
import socket
import tempfile
from collections.abc import Sequence
from contextlib import closing
from http.client import HTTPConnection
from dataclasses import replace
from pathlib import Path

import psycopg2

from support import harness
from support.harness import BUILD, PROGRAMS, Word, make_once
from support.ways import Way, native_ways, php_ways, script
from support.workload import Run, Workload, listens

AS_NOBODY = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")


def newest(pattern: str) -> Path:
    return max(Path("/usr").glob(pattern))


def configure(run: Run, name: str) -> Path:
    template = (PROGRAMS / "stress" / name).read_text()
    (run.folder / name).write_text(template.replace("@port@", str(run.port)))
    return run.folder / name


def get(run: Run, path: str) -> str:
    """The digest of a page."""
    with closing(HTTPConnection("127.0.0.1", run.port, timeout=60)) as connection:
        connection.request("GET", path, headers={"Accept-Encoding": "gzip"})
        response = connection.getresponse()
        body = response.read()
    assert response.status == 200, body
    return hashlib.sha1(gzip.decompress(body) if response.getheader("Content-Encoding") else body).hexdigest()


def deaths_of_workers(run: Run) -> list[str]:
    """A master replaces a worker that crashes, so only its log may tell."""
    return re.findall(r".*(?:exited on signal|terminated by signal) (?!3|15).*", run.text("log"))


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
    lambda run: ("redis-server", "--bind", "127.0.0.1", "--port", run.port, "--save", "", "--logfile", "log"),
    native_ways(
        "a.out", lambda: Path("/usr/bin/redis-server"), wide=["a.out:"], hot=["a.out:dictFind", "libc:write"]
    ),
    load=redis_load,
    is_ready=listens,
)


def nginx_command(run: Run) -> Sequence[Word]:
    (run.folder / "page").write_text(" ".join(map(str, range(30000))))
    return ("/usr/sbin/nginx", "-p", run.folder, "-e", "log", "-c", configure(run, "nginx.conf"))


NGINX = Workload(
    "nginx",
    nginx_command,
    native_ways(
        "a.out",
        lambda: Path("/usr/sbin/nginx"),
        wide=["a.out:", "libz:", "libc:[e-m]*"],
        hot=["a.out:ngx_palloc", "libc:epoll_wait", "libc:sigsuspend"],
    ),
    load=lambda run: [get(run, path) for path in ("/sent", "/zipped", "/proxied/sent")],
    result=deaths_of_workers,
    is_ready=listens,
    traces_children=True,
)

# Debian's node is a library behind a small program, and the project's own is one program.
LIBNODE = sorted(Path("/usr/lib").glob("*/libnode.so.*"))
NODE_MODULE, NODE_BINARY = ("libnode", LIBNODE[0]) if LIBNODE else ("a.out", Path("/usr/bin/node"))
NODE = Workload(
    "node",
    lambda run: ("/usr/bin/node", PROGRAMS / "stress/server.js", run.port),
    native_ways(
        NODE_MODULE,
        lambda: NODE_BINARY,
        wide=[f"{NODE_MODULE}:_ZN2v88internal[47][HF][ea][ac][pt]*", "libc:[e-m]*"],
        hot=["libc:malloc"],
    ),
    load=lambda run: get(run, "/"),
    is_ready=listens,
)

# An error is a longjmp.
QUERIES = """
    CREATE TEMPORARY TABLE t ON COMMIT DROP AS SELECT n, md5(n::text) AS name FROM generate_series(1, 300) n;
    CREATE INDEX ON t (name);
    DO $$ BEGIN PERFORM 1 / (n - 200) FROM t;
    EXCEPTION WHEN division_by_zero THEN DELETE FROM t WHERE n > 250; END $$;
    SELECT md5(string_agg(a.name, '' ORDER BY a.name)), sum(sqrt(b.n::numeric)) FROM t a JOIN t b USING (name)
"""


def make_database(saved: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, "nobody")
        options = ("--no-sync", "--no-locale", "--wal-segsize=1", "-Unobody", "-Atrust")
        harness.run(*AS_NOBODY, newest("lib/postgresql/*/bin/initdb"), *options, folder, cwd=folder)
        shutil.copytree(folder, saved, dirs_exist_ok=True)


def postgres_command(run: Run) -> Sequence[Word]:
    saved = BUILD / "programs/postgres-data"
    harness.run("cp", "-a", make_once(saved, lambda: make_database(saved)), run.folder / "data")
    harness.run("chown", "-R", "nobody", run.folder / "data")
    settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "shared_buffers=8MB"]
    # So that a crash of any process ends the server, and it leaves nothing in /dev/shm if it is killed.
    settings += ["restart_after_crash=off", "dynamic_shared_memory_type=mmap"]
    postgres = newest("lib/postgresql/*/bin/postgres")
    return (*AS_NOBODY, postgres, "-Ddata", f"-p{run.port}", *(f"-c{setting}" for setting in settings))


def postgres_load(run: Run) -> object:
    """Asks one backend that lasts, and one that is forked for the purpose."""

    def connect() -> closing[psycopg2.extensions.connection]:
        return closing(psycopg2.connect(host="127.0.0.1", port=run.port, user="nobody", dbname="postgres"))

    if not run.client:
        run.client = run.resources.enter_context(connect())
    with run.client, run.client.cursor() as lasting, connect() as connection, connection.cursor() as new:
        lasting.execute(QUERIES)
        new.execute("SELECT 6 * 7")
        return lasting.fetchall(), new.fetchall()


POSTGRES = Workload(
    "postgres",
    postgres_command,
    [
        *native_ways(
            "postgres",
            lambda: newest("lib/postgresql/*/bin/postgres"),
            wide=["postgres:[A-H]*", "libc:[e-m]*"],
            hot=["postgres:palloc", "libc:fork", "libc:epoll_wait"],
        ),
        script("USDT", ["postgresql$target:::"], "-Z", action="@values[arg0 & 1] = count();"),
        script("fast USDT", ["postgresql$target:::"], "-Z", "-x", "fastprobes", action="@odd = sum(arg0 & 1);"),
    ],
    load=postgres_load,
    stop_signal=signal.SIGINT,
    is_ready=lambda run: "ready to accept" in run.text("stderr"),
    traces_children=True,
)

WIKI_DATA = Path("/var/lib/dokuwiki/data")
EXTENSIONS = [f"-dextension={name}" for name in ("ctype", "mbstring", "xml")]


def wiki_command(run: Run) -> Sequence[Word]:
    data = run.folder / "data"
    for folder in WIKI_DATA.iterdir():
        if folder.is_dir():
            (data / folder.name).mkdir(parents=True)
    # Part of the page that shows its syntax, with no feed for it to fetch.
    page = (WIKI_DATA / "pages/wiki/syntax.txt").read_text()
    (data / "pages/start.txt").write_text(page.replace("{{rss>", "")[:9000])
    (data / "meta/_htcookiesalt").write_text("the same in each run")
    harness.run("chown", "-R", "nobody", data)
    settings = f"$conf['savedir'] = '{data}'; $conf['updatecheck'] = $conf['dnslookups'] = 0;"
    (run.folder / "local.php").write_text(f"<?php {settings} $conf['cachetime'] = -1;")
    (run.folder / "first.php").write_text(f"<?php define('DOKU_CONF', '{run.folder}/');")
    defines = [*EXTENSIONS, "-dzend_extension=opcache", f"-dauto_prepend_file={run.folder}/first.php"]
    defines += ["-ddisable_functions=fsockopen,stream_socket_client"]
    return (newest("sbin/php-fpm*"), "-nF", "-p", run.folder, "-y", configure(run, "fpm.conf"), *defines)


def wiki_load(run: Run) -> str:
    request = {
        "REQUEST_METHOD": "GET",
        "SCRIPT_FILENAME": "/usr/share/dokuwiki/doku.php",
        "SCRIPT_NAME": "/doku.php",
        "REQUEST_URI": "/doku.php",
        "QUERY_STRING": "id=start&do=export_xhtmlbody&purge=1",
        "HTTP_HOST": "127.0.0.1",
        "REMOTE_ADDR": "127.0.0.1",
    }
    response = harness.run("/usr/bin/cgi-fcgi", "-bind", "-connect", f"127.0.0.1:{run.port}", env=request)
    body = response.stdout.partition("\r\n\r\n")[2]
    assert "Formatting Syntax</h1>" in body, response
    return hashlib.sha1(body.encode()).hexdigest()


DOKUWIKI = Workload(
    "dokuwiki",
    wiki_command,
    [
        *php_ways(hot=["preg_match", "dokuwiki\\Parsing\\*::*"]),
        Way("php requests", lambda _: ("latency", "--requests", "--param", "id"), r"REQUEST\n +[1-9]"),
        Way("php queries", lambda _: ("latency", "--queries"), "no query was seen"),
        Way("php outgoing", lambda _: ("latency", "--outgoing"), "no destination was seen"),
        *native_ways(
            "a.out",
            lambda: newest("sbin/php-fpm*"),
            wide=["a.out:php_*", "a.out:zend_[a-g]*"],
            hot=["libc:read"],
        ),
    ],
    load=wiki_load,
    result=deaths_of_workers,
    is_ready=lambda run: "ready to handle" in run.text("log"),
    traces_children=True,
)
DOKUWIKI_JIT = replace(
    DOKUWIKI,
    name="dokuwiki-jit",
    command=lambda run: (*wiki_command(run), "-dopcache.jit=tracing", "-dopcache.jit_buffer_size=64M"),
    ways=[way for way in DOKUWIKI.ways if way.name.startswith("php ")],
)
