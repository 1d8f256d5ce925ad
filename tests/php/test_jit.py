"""PHP's JIT: exact counts, other code left compiled, and all of it given back."""

import json
import re
import shlex
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.harness import Process, sonde, tracing, wait_until
from support.jobs import phpcs_command
from support.php import DEBIAN, ON_REQUEST, OPCACHE, SCRIPTS, fpm_site, jit, php

from php.test_calls import COUNT, assert_counts
from php.test_servers import COUNT as SITE_COUNT
from php.test_servers import counts_for, table

OTHER_MODES = ("off", "1235", "1215")  # no JIT yet; functions once they are hot, and at their first call


def cases(*quick, modes=("tracing", "function")):
    """Every version in those modes. All but the `quick` pairs are on request."""
    pairs = [(version, mode) for version in ("8.0", "8.1", DEBIAN, "8.4", "8.5") for mode in modes]
    marked = [pytest.param(*pair, marks=() if pair in quick else ON_REQUEST) for pair in pairs]
    return pytest.mark.parametrize(("version", "mode"), marked)


USER_CALLS = "php$target::t_*:entry { @[probefunc] = count(); }"
ALL_CALLS = "php$target::crc32:entry, php$target:Spl*:push:entry, " + USER_CALLS


def compiled(version, mode):
    return Process(*php(version, *jit(mode)), SCRIPTS / "compiled.php")


def ask(target, line=""):
    target.send(line)
    return target.read_line()


@cases((DEBIAN, "function"), ("8.5", "tracing"), modes=("tracing", "function", *OTHER_MODES))
def test_counts_equal_the_scripts_own(version, mode):
    command = [*php(version, *jit(mode)), str(SCRIPTS / "calls.php")]
    output = sonde("-qn", COUNT, "-c", shlex.join(command)).stdout
    assert_counts(output, json.loads(output.splitlines()[0]))
    with Process(*command, "wait") as target:
        untraced = target.read_line()
        for _ in range(2):
            assert ask(target) == untraced
            with tracing(COUNT, "-p", target.pid) as tracer:
                assert ask(target) == untraced
                assert_counts(tracer.interrupt().stdout, json.loads(untraced))


@cases((DEBIAN, "tracing"), (DEBIAN, "off"), ("8.5", "function"), modes=("tracing", "function", *OTHER_MODES))
def test_calls_from_compiled_code_are_counted(version, mode):
    with compiled(version, mode) as target:
        untraced = target.read_line()
        with tracing(ALL_CALLS, "-p", target.pid) as tracer:
            assert ask(target) == untraced
            assert table(tracer.interrupt().stdout) == json.loads(untraced)["calls"]
        assert ask(target) == untraced


def compiled_share(target, line):
    """How much of its time the process spends in the JIT's buffer, while it does that."""
    rows = (row.split() for row in Path(f"/proc/{target.pid}/maps").read_text().splitlines())
    start, end = next(row[0] for row in rows if row[1].endswith("xs")).split("-")
    script = f"profile-4999 /pid == $target && arg1/ {{ @[arg1 >= 0x{start} && arg1 < 0x{end}] = count(); }}"
    with tracing(script, "-p", target.pid) as sampler:
        ask(target, line)
        samples = table(sampler.interrupt().stdout)
    return samples.get("1", 0) / sum(samples.values())


@cases((DEBIAN, "tracing"))
@pytest.mark.parametrize("leaving", [pytest.param(signal.SIGINT, marks=ON_REQUEST), signal.SIGKILL])
def test_other_code_stays_compiled_and_the_rest_is_given_back(version, mode, leaving):
    with compiled(version, mode) as target:
        target.read_line()
        ask(target, "t_steps 5000")
        with tracing(USER_CALLS, "-p", target.pid) as first, tracing(USER_CALLS, "-p", target.pid) as second:
            assert compiled_share(target, "bystander 10000000") > 0.5
            first.popen.send_signal(leaving)
            first.finish()
            ask(target, "t_steps 5000")
            second.popen.send_signal(leaving)
            counts = table(second.finish().stdout)
        assert leaving == signal.SIGKILL or counts == {"t_steps": 1, "t_step": 5000}
        assert compiled_share(target, "t_steps 10000000") > 0.5


@pytest.mark.parametrize(("mode", "work"), [("tracing", "own_methods"), pytest.param("function", "any_methods", marks=ON_REQUEST)])
def test_calls_of_methods_that_are_known_to_be_others_stay_compiled(mode, work):
    with compiled(DEBIAN, mode) as target:
        target.read_line()
        ask(target, f"{work} 5000")
        ask(target, "own_leaves 5000")
        # Compiled calls spend two fifths of their time in PHP's helpers. Interpreted ones have no share.
        untraced = compiled_share(target, f"{work} 10000000")
        with tracing(ALL_CALLS, "-p", target.pid) as tracer:
            assert compiled_share(target, f"{work} 10000000") > 0.7 * untraced > 0.25
            ask(target, "own_leaves 5000")
            assert table(tracer.interrupt().stdout) == {"t_own": 5000, "t_static": 5000}


@contextmanager
def warm(version):
    """With what it says of a round."""
    with Process(*php(version, *jit("tracing")), SCRIPTS / "inlined.php") as target:
        yield target, [ask(target) for _ in range(3)][-1]


def counting(*functions):
    return ", ".join(f"php$target:{function}:entry" for function in functions) + " { @[probefunc] = count(); }"


@cases((DEBIAN, "tracing"), ("8.5", "tracing"), modes=("tracing",))
def test_every_way_of_taking_a_function_into_a_trace_is_seen(version, mode):
    with warm(version) as (target, untraced):
        for _ in range(2):
            with tracing(counting(":t_*", "Made:__construct", ":closure-*"), "-p", target.pid) as tracer:
                assert ask(target) == untraced
                assert table(tracer.interrupt().stdout) == json.loads(untraced)["calls"]
        assert ask(target) == untraced


@pytest.mark.parametrize("version", [DEBIAN, *(pytest.param(version, marks=ON_REQUEST) for version in ("8.4", "8.5"))])
@pytest.mark.parametrize(
    ("chosen", "work", "calls"),
    [([":t_*", "Late:turn"], "late", ["turn"]), ([":crc32", "Spl*:push"], "late_built_ins", ["crc32", "push"])],
)
def test_a_trace_of_other_methods_is_kept_and_takes_in_no_chosen_one(version, chosen, work, calls):
    with warm(version) as (target, _):
        with tracing(counting(*chosen), "-p", target.pid) as tracer:
            assert compiled_share(target, "bystander 10000000") > 0.5
            answer = ask(target, f"{work} 5000")
            assert table(tracer.interrupt().stdout) == dict.fromkeys(calls, 5000)
        assert ask(target, f"{work} 5000") == answer


@pytest.mark.parametrize("leaving", [pytest.param(signal.SIGINT, marks=ON_REQUEST), signal.SIGKILL])
def test_a_function_is_kept_out_of_new_traces_until_the_last_sonde_has_gone(leaving):
    script = counting("Late:turn", "Summing:turn")
    with warm(DEBIAN) as (target, _):
        with tracing(script, "-p", target.pid) as first, tracing(script, "-p", target.pid) as second:
            ask(target, "late 1")
            first.popen.send_signal(leaving)
            first.finish()
            ask(target, "late 5000")
            second.popen.send_signal(leaving)
            counts = table(second.finish().stdout)
        assert leaving == signal.SIGKILL or counts == {"turn": 5001}
        ask(target, "late 1")
        ask(target, "list_new_traces")
        ask(target, "afresh 5000")
        assert ">enter Summing::turn" in target.finish().stderr


def sniffed(version, settings, chosen):
    """What PHP_CodeSniffer finds and calls, in a file that it has seen and one that it has not."""
    command = list(phpcs_command(version, *settings))
    with Process(*command[: command.index("/usr/bin/phpcs")], SCRIPTS / "sniffing.php") as target:
        target.wait_for("ready")
        found = [ask(target, "Fixer.php") for _ in range(2)]
        with tracing(counting(*chosen), "-p", target.pid) as tracer:
            found += [ask(target, "Fixer.php"), ask(target, "Ruleset.php")]
            counts = table(tracer.interrupt().stdout)
        return [*found, ask(target, "Ruleset.php")], counts


@pytest.mark.long
@pytest.mark.parametrize("version", [DEBIAN, "8.5"])
@pytest.mark.parametrize("chosen", [["*File:findPrevious"], ["*File:add*", "*Common:*", "*Comment*:*"], [":ucfirst", ":strtolower", ":preg_match_all"]])
def test_a_real_program_counts_the_same_as_without_the_jit(version, chosen):
    found, counts = sniffed(version, OPCACHE, chosen)
    assert sum(counts.values()) > 100
    assert sniffed(version, jit("tracing"), chosen) == (found, counts)


@pytest.mark.parametrize("version", [DEBIAN, *(pytest.param(version, marks=ON_REQUEST) for version in ("7.4", "8.5"))])
def test_a_closure_that_was_made_of_a_built_in_earlier(version):
    code = '$f = Closure::fromCallable("md5"); echo "ready\\n"; while (fgets(STDIN)) echo $f($f("a")), "\\n";'
    with Process(*php(version), "-r", code) as target:
        target.wait_for("ready")
        untraced = ask(target)
        for _ in range(2):
            with tracing("php$target::md5:entry { @[probefunc] = count(); }", "-p", target.pid) as tracer:
                assert ask(target) == untraced
                assert table(tracer.interrupt().stdout) == {"md5": 2}
        assert ask(target) == untraced


def is_running(target):
    return Path(f"/proc/{target.pid}/stat").read_text().split()[2] == "R"


@cases((DEBIAN, "function"))
def test_a_running_loop_keeps_its_variables(version, mode):
    rounds = 300_000_000
    with compiled(version, mode) as target:
        target.read_line()
        target.send(f"arithmetic {rounds}")
        wait_until(lambda: is_running(target))
        with tracing(USER_CALLS, "-p", target.pid) as tracer:
            assert target.read_line().strip() == f"{rounds} {rounds * (rounds - 1) // 2 & 0xFFFF}"
            ask(target, "callers 500")
            assert table(tracer.interrupt().stdout) == {"t_leaf": 500, "t_add": 500}


@cases((DEBIAN, "tracing"))
def test_a_loop_that_never_ends_is_traced_or_named(version, mode):
    with compiled(version, mode) as target:
        target.read_line()
        target.send(f"callers {1 << 60}")
        wait_until(lambda: is_running(target))
        if mode == "tracing" and version in ("8.0", "8.1"):
            script = "php$target::t_leaf:entry {} tick-100ms { exit(0); }"
            assert "PHP's compiled code" in sonde("-qn", script, "-p", target.pid).stderr
            return
        script = "php$target::t_leaf:entry /n++ == 1000/ { exit(0); }"
        told = sonde("-qn", script, "-p", target.pid).stderr
        assert re.fullmatch(r"sonde: \d+ PHP functions that might reach a traced one .*\n" if mode == "tracing" else "", told)


@pytest.mark.parametrize("mode", ["tracing", pytest.param("function", marks=ON_REQUEST)])
def test_a_pool_is_counted_and_outlives_its_wrappers(mode):
    with fpm_site(*jit(mode), requests_per_worker=100) as site:
        site.load(300, "/warm")
        with tracing(SITE_COUNT + "php$target::usleep:entry { @[probefunc] = count(); }", "-p", site.master.pid) as tracer:
            requests = site.load(600, *["/users?page=2"] * 198, "/slow", "/reset")
            counts = table(tracer.interrupt().stdout)
        assert counts.pop("usleep") > 0 and counts == counts_for(requests)
        assert site.load(400, "/slow", *["/users"] * 9) == 400


def test_a_warm_pool_is_counted_across_new_workers_and_a_reset():
    with fpm_site(*jit("tracing"), requests_per_worker=10) as site:
        shutil.copy(SCRIPTS / "inlined.php", site.root)
        (site.root / "index.php").write_text("<?php require __DIR__ . '/inlined.php';")
        untraced = [site.get("/round_of_work") for _ in range(6)][-1]
        with tracing(counting(":t_*", "Made:__construct", ":closure-*", "Late:turn"), "-p", site.master.pid) as tracer:
            for step in ("/late", "/reset_cache", "/late"):
                site.get(step)
                assert {site.get("/round_of_work") for _ in range(12)} == {untraced}
            counts = table(tracer.interrupt().stdout)
        assert counts == {"turn": 2000} | {name: 36 * calls for name, calls in json.loads(untraced)["calls"].items()}
        assert {site.get("/round_of_work") for _ in range(12)} == {untraced}


@cases((DEBIAN, "tracing"), ("8.5", "function"))
def test_a_profile_names_compiled_code(version, mode):
    command = shlex.join([*php(version, *jit(mode)), str(SCRIPTS / "stacks.php"), "spin"])
    rows = sonde("profile", "--hz", "997", "--folded", "-c", command).stdout.splitlines()
    spinning = [row for row in rows if "App\\spin" in row]
    assert spinning and [row for row in spinning if "[unknown" in row or "[zero" in row] == []
    # While the JIT compiles, its buffer is not executable, and the walk ends there.
    running = [row for row in spinning if "zend_jit_" not in row and "opcache.so`" not in row]
    assert running and [row for row in running if "php_execute_script" not in row] == []


def test_a_pool_is_traced_after_leaks_has_been_in_one_worker():
    """That worker then lacks the addresses that are nearest to the program in the others."""
    with fpm_site(*jit("tracing")) as site:
        site.load(100, "/warm")
        sonde("leaks", "-p", list(site.workers())[-1], "--duration", "10ms")
        with tracing(SITE_COUNT, "-p", site.master.pid) as tracer:
            requests = site.load(100, "/users?page=2")
            assert table(tracer.interrupt().stdout) == counts_for(requests)
