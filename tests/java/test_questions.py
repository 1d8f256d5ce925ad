"""--requests, --queries, --uri and --by-uri on real servers and drivers."""

import json
import random
import shlex
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote
from urllib.request import urlopen

import pytest
from support.fleet import cgroup, in_cgroup
from support.harness import PROGRAMS, SONDE, Process, open_files, program, sonde
from support.jvm import MODEST, compile_java, jdk
from support.loopback import free_port, load
from support.servers import postgres_command
from support.tomcat import APPLICATION, tomcat_arguments
from support.wordpress import mariadb, require_long_packages

JARS = ("h2", "postgresql", "servlet-api", "tomcat10-servlet-api")
JARS += tuple(f"jetty9-{part}" for part in ("server", "servlet", "security", "http", "io", "util", "util-ajax"))
LIBRARIES = ":".join(f"/usr/share/java/{name}.jar" for name in JARS)


@contextmanager
def shop(kind, base, *options, release=17, launcher=()):
    port = free_port()
    classes = compile_java(PROGRAMS / "servers/Shop.java", options=("--release", "11", "-cp", LIBRARIES))
    arguments = ("-cp", f"{classes}:{LIBRARIES}", "Shop$Javax" if kind == "jetty" else "Shop", port)
    if kind == "tomcat":
        arguments = tomcat_arguments(base, port)
        (base / "conf/web.xml").write_text(APPLICATION.replace("org.apache.catalina.servlets.DefaultServlet", "Shop$Jakarta"))
        shutil.copytree(classes, base / "site/WEB-INF/classes")
        (base / "site/WEB-INF/lib").mkdir()
        shutil.copy("/usr/share/java/h2.jar", base / "site/WEB-INF/lib")
    with Process(*launcher, jdk(release) / "bin/java", *MODEST, *options, *arguments) as server:
        server.wait_for("Server startup in", "stderr")
        site = SimpleNamespace(pid=server.pid, url=f"http://127.0.0.1:{port}")
        get(site, "/users/0")
        yield site
    Path(f"/tmp/.java_pid{server.pid}").unlink(missing_ok=True)


def get(site, path):
    """How many times a user's page has been served."""
    with urlopen(site.url + path, timeout=60) as answer:
        return int(answer.read())


@pytest.fixture(scope="module", name="tomcat")
def running_tomcat(tmp_path_factory):
    with shop("tomcat", tmp_path_factory.mktemp("tomcat")) as site:
        yield site


@contextmanager
def asking(site, *arguments, target=None):
    """Gives what is known after the block: the calls that were listed, the rows and the messages."""
    found = SimpleNamespace()
    with Process(SONDE, "latency", "--json", *(target or ("-p", site.pid)), *arguments) as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        found.link_count = sum("link" in name for name in open_files(tracer.pid))
        yield found
        get(site, "/last")
        result = tracer.interrupt()
    *found.calls, summary = map(json.loads, result.stdout.splitlines())
    found.rows = {row.get("key", row.get("uri")): row for row in summary["functions"]}
    found.counts = {key: row["calls"] + row["running"] for key, row in found.rows.items() if key != "/last"}
    found.messages = result.stderr


def test_counts_under_load_are_what_was_served(tomcat):
    before = get(tomcat, "/last")
    with asking(tomcat, "--requests") as requests, asking(tomcat, "--queries") as queries:
        load(tomcat.url, 2000, "/users/42?tab=7", "/users/1")
    served = get(tomcat, "/last") - before
    assert served == 2000 and requests.counts == {"/users/{n}": served}
    assert queries.counts == {"select ? + ?": served, "select ?": served}


def test_a_path_that_comes_again_has_the_same_row(tomcat):
    """The agent finds a known row in another way. Tomcat's buffer still holds the end of a longer path."""
    long_path = "/a" + "/x" * 260
    keys = {"/a/7/items/0badf00d": "/a/{n}/items/{n}", "/a/7/items": "/a/{n}/items", "/a/7": "/a/{n}", "/a": "/a", "/a/v2": "/a/v2"}
    with asking(tomcat, "--requests") as found:
        for path in 3 * [*keys, long_path]:
            get(tomcat, path)
    assert [found.counts.pop(key) for key in keys.values()] == len(keys) * [3]
    ((key, count),) = found.counts.items()
    assert count == 3 and long_path.startswith(key)


def test_the_agent_has_the_rows_of_the_script(tomcat, tmp_path):
    """Any --if takes a script. Shop.serve is inside a request, and as a query it holds the real ones."""
    choose = random.Random(19)
    words = ("7", "2024", "users", "v2", "deadbeef", "0badf00d", "a1", "1-2", "é", "a b", "'x''y'", "(1, 2,3)", "9" * 300, "x" * 500)
    paths = ["/a/" + "/".join(choose.choices(words, k=choose.randint(0, 6))) for _ in range(60)]
    (tmp_path / "rows").write_text("requests java:Shop:serve args[0]\nqueries java:Shop:serve args[0]\n")
    for question in ("--requests", "--queries"):
        options = (question, "--questions", tmp_path / "rows", "--rows", "40")
        with asking(tomcat, *options) as agent, asking(tomcat, *options, "--if", "1") as script:
            assert agent.link_count < script.link_count
            for path in ("/last", "/users/1", *paths):
                get(tomcat, quote(path, safe="/'(),"))
        assert agent.counts == script.counts and len(agent.counts) == 40
        assert sum(agent.counts.values()) == 1 + len(paths) and agent.counts["(other)"] > 0


def test_fast_and_slow_requests_are_counted_once(tomcat, tmp_path):
    """Shop.serve is as slow as the request around it."""
    (tmp_path / "rows").write_text("requests java:Shop:serve args[0]\n")
    options = ("--requests", "--slower-than", "550ms", "--questions", tmp_path / "rows", "--rows", "2")
    with asking(tomcat, *options) as agent, asking(tomcat, *options, "--if", "1") as script:
        for path in ("/users/1", "/users/2", "/report/7", "/about"):
            get(tomcat, path)
    for found, other_count in ((agent, 3), (script, 2)):  # each ends with a request of its own
        totals = {key: row["calls"] + row["faster"] + row["running"] for key, row in found.rows.items()}
        assert totals == {"/users/{n}": 2, "/report/{n}": 1, "(other)": other_count}
        assert [call["request"] for call in found.calls].count("/report/7") == 1


def test_a_slow_query_names_its_request(tomcat):
    with asking(tomcat, "--queries", "--slower-than", "550ms", "--breakdown", "--callees", "--show", "receiver") as found:
        get(tomcat, "/users/1")
        get(tomcat, "/report/2024")
    (call,) = found.calls
    assert (call["query"], call["uri"]) == ("select pg_sleep(0.6)", "/report/2024")
    row = found.rows["select pg_sleep(?)"]
    assert sum(row["breakdown"]["blocked_ns"].values()) > 550e6 and "Shop.sleep" in json.dumps(row["tree"])


def test_any_function_by_request(tomcat):
    with asking(tomcat, "--by-uri", "Shop.serve") as grouped, asking(tomcat, "--uri", "/users/7", "Shop.serve") as chosen:
        for path in ("/users/7", "/users/8", "/about"):
            get(tomcat, path)
    assert grouped.counts == {"/users/{n}": 2, "/about": 1} and chosen.counts == {None: 1}


@pytest.mark.long
@pytest.mark.parametrize("way", ["pid", "selection", "launcher"])
def test_a_profile_by_request(way, tmp_path):
    launcher = ("sh", "-c", 'setpriv --pdeathsig KILL "$@"; exit', "sh") if way == "launcher" else ()
    with cgroup() as group, shop("jdk", tmp_path, launcher=launcher) as site:
        (group / "cgroup.procs").write_text(str(site.pid))
        target = ("--cgroup", group) if way == "selection" else ("-p", site.pid)
        with Process(SONDE, "profile", "--off-cpu", "--by", "uri", "--folded", *target) as tracer:
            tracer.wait_for("Ctrl-C", "stderr")
            get(site, "/report/1")
            sleeping = [line for line in tracer.interrupt().stdout.splitlines() if "Shop.sleep" in line]
    assert sleeping and all(line.startswith("/report/{n};") for line in sleeping)


@pytest.mark.parametrize("way", ["launcher", pytest.param("selection", marks=pytest.mark.long)])
def test_a_profile_by_request_of_a_jvm_that_starts_later(way):
    port = free_port()
    classes = compile_java(PROGRAMS / "servers/Shop.java", options=("--release", "11", "-cp", LIBRARIES))
    java = ("setpriv", "--pdeathsig", "KILL", jdk(17) / "bin/java", *MODEST, "-cp", f"{classes}:{LIBRARIES}", "Shop", port)
    profile = (SONDE, "profile", "--off-cpu", "--by", "uri", "--folded")
    with ExitStack() as stack:
        if way == "launcher":
            command = shlex.join(map(str, ("sh", "-c", '"$@"; exit', "sh", *java)))
            tracer = server = stack.enter_context(Process(*profile, "-c", command))
        else:
            group = stack.enter_context(cgroup())
            tracer = stack.enter_context(Process(*profile, "--cgroup", group))
            tracer.wait_for("Ctrl-C", "stderr")
            server = stack.enter_context(Process(*in_cgroup(group, *java)))
            stack.callback(Path(f"/tmp/.java_pid{server.pid}").unlink, missing_ok=True)
        server.wait_for("Server startup in", "stderr")
        if way == "selection":
            tracer.wait_for(f"tracing pid {server.pid} ", "stderr")
        get(SimpleNamespace(url=f"http://127.0.0.1:{port}"), "/report/1")
        sleeping = [line for line in tracer.interrupt().stdout.splitlines() if "Shop.sleep" in line]
    assert sleeping and all(line.startswith("/report/{n};") for line in sleeping)


@pytest.mark.long
def test_the_requests_of_a_selection(tmp_path):
    with cgroup() as group, shop("jdk", tmp_path) as site:
        (group / "cgroup.procs").write_text(str(site.pid))
        for options in ((), ("--if", "1")):
            with asking(site, "--requests", *options, target=("--cgroup", group)) as found:
                get(site, "/users/7")
            assert found.counts == {"/users/{n}": 1}


@pytest.mark.long
def test_a_row_of_the_users_own(tomcat, tmp_path):
    (tmp_path / "rows").write_text("# Ours.\n\nqueries java:Shop:serve toupper(args[0])\n")
    with asking(tomcat, "--queries", "--questions", tmp_path / "rows") as found:
        get(tomcat, "/users/3")
    assert found.counts == {"/USERS/?": 1, "/LAST": 1}


def test_mistakes(tmp_path):
    target = ("-c", program("latency/orders.c", "-g"))
    assert "--questions" in sonde("latency", "--requests", *target, status=1).stderr
    (tmp_path / "rows").write_text("\nqueries Shop.serve args[0]\n")
    printed = sonde("latency", "--queries", "--questions", tmp_path / "rows", *target, status=1).stderr
    assert "rows:2: Shop.serve is not PROVIDER:SCOPE:FUNCTION" in printed


@pytest.mark.long
@pytest.mark.parametrize(("kind", "release"), [("jetty", 17), ("jdk", 11), ("jdk", 25)])
def test_other_servers(kind, release, tmp_path):
    with shop(kind, tmp_path, release=release) as site, asking(site, "--requests") as found:
        for path in ("/users/7?x=1", "/users/8", "/about"):
            get(site, path)
    assert found.counts == {"/users/{n}": 2, "/about": 1}


@pytest.mark.long
def test_postgresql(tmp_path):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        place = SimpleNamespace(folder=Path(folder), port=free_port())
        with Process(*postgres_command(place), cwd=folder) as database:
            database.wait_for("ready to accept", "stderr")
            url = f"-Ddatabase=jdbc:postgresql://127.0.0.1:{place.port}/postgres?user=nobody"
            with shop("jdk", tmp_path, url) as site, asking(site, "--queries") as found:
                get(site, "/users/7")
            database.interrupt()
    assert found.counts == {"select ? + $1": 1, "select ?": 1}
    assert "$Proxy" in found.messages


@pytest.mark.long
def test_mariadb():
    driver, port = Path("/usr/share/java/mariadb-java-client.jar"), free_port()
    require_long_packages(driver)
    java = (jdk(17) / "bin/java", *MODEST, "-cp", f"{compile_java(PROGRAMS / 'servers/Statements.java')}:{driver}")
    with mariadb(port):
        for on_server in ("false", "true"):
            url = f"jdbc:mariadb://127.0.0.1:{port}/site?user=root&useServerPrepStmts={on_server}"
            with Process(*java, "Statements", url) as client:
                client.wait_for("ready")
                with Process(SONDE, "latency", "--json", "--queries", "-p", client.pid) as tracer:
                    tracer.wait_for("Ctrl-C", "stderr")
                    client.send("")
                    client.wait_for("done")
                    result = tracer.interrupt()
            Path(f"/tmp/.java_pid{client.pid}").unlink(missing_ok=True)
            assert {row["key"]: row["calls"] for row in json.loads(result.stdout)["functions"]} == {
                "select n from t where n = ?": 2,
                "insert into t values (?)": 3,
                "(batch)": 1,
                "delete from t where n = ?": 1,
            }
            assert "--questions" not in result.stderr
