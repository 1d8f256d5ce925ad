"""Calls are paired by goroutine, while goroutines change threads and their stacks move."""

import json
import re

import pytest
from support.harness import SONDE, run, sonde
from support.user_probes import trace

pytestmark = pytest.mark.timeout(400)


def timed(command, *names):
    result = sonde("latency", "--json", "-c", command, *names)
    rows = json.loads(result.stdout.splitlines()[-1])["functions"]
    return {row["function"].split(":")[-1]: row for row in rows}, result.stderr


@pytest.mark.parametrize("way", ["serve", "again"])
def test_latency_pairs_every_call(shop, way):
    rows, _ = timed(f"{shop} {way}", "main.serve", "main.descend")
    counts = {name: (row["calls"], row["running"], row["abandoned"]) for name, row in rows.items()}
    assert counts == {"main.serve": (40, 0, 0), "main.descend": (40 * 101, 0, 0)}
    assert rows["main.serve"]["min_ns"] >= 5_000_000


def test_a_parked_goroutine_is_not_on_a_cpu(shop):
    report = sonde("latency", "--breakdown", "--callees", "-c", f"{shop} sleep", "main.nap").stdout
    assert re.search(r" [3-5]\d\d ms +[\d.]+%  blocked in runtime.gopark\n", report)
    assert re.search(r"% +[3-5]\d\d ms +time.Sleep\n", report)


def test_self_and_arg15_follow_the_goroutine(shop, mode):
    script = """
        pid$target::main.serve:entry { self->ticket = arg0; self->place = arg15; }
        pid$target::main.serve:return {
            @[self->ticket == arg1, self->place == arg15] = count();
        }"""
    traced = trace(script, f"{shop} serve", *mode)
    assert [line.split() for line in traced.lines] == [["1", "1", "40"]]
    assert (traced.output, traced.notices) == ("done\n", "")


def test_the_runtimes_own_functions_pair_up(shop):
    """They have every shape of prologue. These stay with one goroutine, and all return."""
    names = ("*chan*", "growslice", "mallocgc*", "*sema*", "map*", "??mSpanList?.*", "*Timer*", "itab*")
    entries, returns = (",".join(f"pid$target::runtime.{n}:{end}" for n in names) for end in ("entry", "return"))
    script = f"""{entries} {{ self->in[probefunc, arg15] = 1; }}
        {returns} {{ @[self->in[probefunc, arg15] ? "paired" : probefunc] = count(); }}
        {returns} {{ self->in[probefunc, arg15] = 0; }}"""
    assert [line.split()[0] for line in trace(script, f"{shop} serve", "-Z").lines] == ["paired"]


def test_a_new_goroutine_inherits_nothing(shop):
    script = "pid$target::main.mark:entry { @[self->marks++] = count(); }"
    assert [line.split() for line in trace(script, f"{shop} in-turn").lines] == [["0", "20"]]


def test_arg15_is_an_address_for_a_script_that_reads_it(shop):
    script = """pid$target::main.mark:entry {
        @[*(uint64_t *)copyin(arg15, 8) == ucaller] = count(); }"""
    assert [line.split() for line in trace(script, f"{shop} in-turn").lines] == [["1", "20"]]


def test_a_recovered_call_returns(shop):
    script = "pid$target::main.risky:return { @[arg1] = count(); }"
    lines = trace(script, f"{shop} recover").lines
    assert sorted(line.split() for line in lines) == [["-1", "5"], ["100", "5"]]


def test_a_tail_call_outlasts_a_move_of_the_stack(shop):
    rows, _ = timed(f"{shop} embedded", "main.(*Basket).Sort")
    assert [(row["calls"], row["running"]) for row in rows.values()] == [(10, 0)]


def test_in_a_container(shop):
    """Numbering processes as a namespace does takes the deepest calls that BPF allows."""
    script = """pid$target::main.??Basket?.Sort:entry { self->in[arg15] = 1; }
        pid$target::main.??Basket?.Sort:return /self->in[arg15]/ { @ = count(); }"""
    result = run("unshare", "-pf", "--mount-proc", SONDE, "-qn", script, "-c", f"{shop} embedded")
    assert result.stdout.split() == ["done", "10"]


def test_names_of_methods_and_of_inlined_functions(shop):
    rows, notices = timed(f"{shop} methods", "main.(*Cart).Add", "main.inner")
    assert {name: row["calls"] for name, row in rows.items()} == {"main.(*Cart).Add": 1, "main.inner": 1}
    assert "main.inner is also inlined in " in notices


@pytest.mark.parametrize("way, calls", [("nest", 1), ("thread", 2)])
def test_c_and_go_calls_nest(mixed, way, calls):
    rows, _ = timed(f"{mixed} {way}", "main.callBack", "main._Cfunc_c_inner*")
    assert [(row["calls"], row["running"]) for row in rows.values()] == [(calls, 0)] * 2
