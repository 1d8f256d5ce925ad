"""sonde latency with PHP's names."""

import json
import shlex

import pytest
from support.harness import SONDE, Process, sonde
from support.php import OPCACHE, SCRIPTS, VERSIONS, fpm_site, php


def rows(output):
    return json.loads(output.splitlines()[-1])["functions"]


@pytest.mark.parametrize("version", VERSIONS)
def test_calls_and_exceptions_equal_the_scripts_own(version):
    command = shlex.join([*php(version, *OPCACHE), str(SCRIPTS / "calls.php")])
    names = ("App\\Repo::t_find", "App\\t_throws", "App\\t_fib", "App\\t_finally")
    output = sonde("latency", "--json", *names, "-c", command).stdout
    own = json.loads(output.splitlines()[0])
    assert {r["function"]: (r["calls"], r["exceptions"], r["running"]) for r in rows(output)} == {
        name: (own["calls"][name], own["unwound"].get(name, 0), 0) for name in names
    }


def time_pool(site, *options):
    command = (SONDE, "latency", "--json", *options, "-p", site.master.pid, "App\\Repo::find")
    with Process(*command) as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        site.load(100, "/slow?page=1", "/users")
        return rows(tracer.interrupt().stdout)


def test_a_pool_is_timed_as_one_and_by_uri():
    with fpm_site(requests_per_worker=10) as site:
        (everything,) = time_pool(site)
        (slow,) = time_pool(site, "--uri", "/sl*")
        by_uri = time_pool(site, "--by-uri")
    assert everything["calls"] == 200 and everything["min_ns"] < 2_000_000 < everything["max_ns"]
    assert slow["calls"] == 100 and slow["min_ns"] >= 2_000_000
    assert {row["uri"]: row["calls"] for row in by_uri} == {"/slow": 100, "/users": 100}


def test_a_limit_on_addresses_is_mostly_left_to_the_script():
    code = """namespace App; function fill() { return str_repeat('x', 650 << 20); }
        echo "ready\\n"; fgets(STDIN); fill();"""
    limited = ("prlimit", f"--as={1 << 30}", "/usr/bin/php", "-n", "-d", "memory_limit=-1")
    with Process(*limited, "-r", code) as target:
        target.wait_for("ready")
        with Process(SONDE, "latency", "--json", "-p", target.pid, "App\\fill") as tracer:
            tracer.wait_for("Ctrl-C", "stderr")
            target.send()
            assert target.finish().returncode == 0
            assert [row["calls"] for row in rows(tracer.finish().stdout)] == [1]
