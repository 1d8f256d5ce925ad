"""Entries, returns and offsets report what really happened."""

import re

import pytest
from support.harness import program, run, sonde, tracing
from support.user_probes import ask, notices, puppet, trace

SHAPES = "leaf many branchy looping split cases threaded tail_outer tail_library tail_ifunc"
SHAPES = [*SHAPES.split(), "tail_pointer", "deep"]
BUILDS = {
    "gcc": ((), "gcc"),
    "unoptimised": (("-O0",), "gcc"),
    "fixed-cet": (("-no-pie", "-fno-pie", "-fcf-protection", "-Wl,-z,now"), "gcc"),
    "stripped": (("-rdynamic", "-s", "-fno-plt", "-fstack-protector-all"), "gcc"),
    "clang": (("-Os",), "clang"),
}


def probes(names, kind):
    return ",".join(f"pid$target:a.out:{name}:{kind}" for name in names)


@pytest.mark.parametrize("build", BUILDS)
def test_each_call_returns_once_with_its_final_value(build, mode):
    flags, compiler = BUILDS[build]
    script = f"""
        {probes(SHAPES, "entry")} {{ self->depth++; }}
        {probes(SHAPES, "return")} /--self->depth == 0/ {{ printf("%s %d\\n", probefunc, arg1); }}"""
    traced = trace(script, program("pid/shapes.c", *flags, compiler=compiler), *mode)
    assert traced.lines == traced.output.splitlines()
    assert len(traced.lines) == 27
    assert traced.notices == ""


def test_arguments_in_registers_and_on_the_stack(mode):
    script = """pid$target::many:entry {
        printf("%d %d %d %d %d %d %d %d %d\\n", arg0, arg1, arg2, arg3, arg4, arg5, arg6, arg7, arg8); }"""
    assert trace(script, program("pid/shapes.c"), *mode).lines == ["1 2 3 4 5 6 7 8 9"]


def test_tail_calls_return_innermost_first(mode):
    names = ["tail_pointer", "tail_outer", "tail_inner", "branchy", "leaf"]
    # Two clauses, so that the chain holds probes of different programs.
    script = f"""
        pid$target::tail_pointer:entry {{ self->on = 1; }}
        {probes(names, "entry")} /self->on/ {{ printf("> %s\\n", probefunc); }}
        {probes(names, "return")} /self->on/ {{ printf("< %s %d\\n", probefunc, arg1); }}
        pid$target::tail_pointer:return {{ self->on = 0; }}"""
    lines = trace(script, program("pid/shapes.c"), *mode).lines
    assert lines == [
        *("> tail_pointer", "> leaf", "< leaf 12", "< tail_pointer 12"),
        *("> tail_pointer", "> tail_outer", "> tail_inner", "> branchy"),
        *("< branchy 13", "< tail_inner 13", "< tail_outer 13", "< tail_pointer 13"),
        *("> tail_pointer", "< tail_pointer 4"),
    ]


def test_both_names_of_one_function_fire(mode):
    script = probes(["tail_inner", "other_name"], "return") + "{ @[probefunc] = sum(arg1); }"
    lines = trace(script, program("pid/shapes.c"), *mode).lines
    assert sorted(line.split() for line in lines) == [["other_name", "1027"], ["tail_inner", "1027"]]


def test_deep_recursion_loses_no_return(mode):
    script = probes(["deep", "deep_tail"], "return") + '{ @ = count(); @s = sum(arg1); }'
    traced = trace(script, program("pid/shapes.c"), *mode)
    assert [int(line) for line in traced.lines] == [601, sum(range(301)) + sum(range(300))]
    assert traced.notices == ""


def test_arg0_of_a_return_is_the_offset_of_its_instruction(mode):
    path = program("pid/shapes.c")
    listing = run("objdump", "--disassemble=branchy", path).stdout
    start = int(re.search(r"^(\w+) <branchy>", listing, re.M)[1], 16)
    returns = {int(at, 16) - start for at in re.findall(r"^ +(\w+):.*\tret", listing, re.M)}
    lines = trace('pid$target::branchy:return { printf("%d\\n", arg0); }', path, *mode).lines
    assert {int(line) for line in lines} == returns


def test_a_return_sees_what_the_function_stored(mode):
    script = """
        pid$target::fill:entry { self->out = arg0; printf("%d\\n", *(long *)copyin(arg0, 8)); }
        pid$target::fill:return { printf("%d\\n", *(long *)copyin(self->out, 8)); }"""
    assert trace(script, program("pid/shapes.c"), *mode).lines == ["0", "42"]


def test_arg15_pairs_entry_and_return(mode):
    script = f"""
        {probes(SHAPES, "entry")} {{ open[arg15, probefunc] = 1; }}
        {probes(SHAPES, "return")} {{ @[open[arg15, probefunc]] = count(); open[arg15, probefunc] = 0; }}"""
    (line,) = trace(script, program("pid/shapes.c"), *mode).lines
    assert line.split()[0] == "1"


def test_every_instruction_fires_between_entry_and_return(mode):
    path = program("pid/shapes.c")
    listing = run("objdump", "--disassemble=leaf", path).stdout
    addresses = [int(at, 16) for at in re.findall(r"^ +(\w+):\t", listing, re.M)]
    one_call = ["entry", *(f"{at - addresses[0]:x}" for at in addresses), "return"]
    lines = trace('pid$target:a.out:leaf: { printf("%s\\n", probename); }', path, *mode).lines
    assert lines == one_call * 4


@pytest.mark.parametrize(("offset", "words"), [("1", "in the middle of"), ("fff", "outside leaf")])
def test_a_bad_offset_is_refused(offset, words):
    result = sonde("-n", f"pid$target::leaf:{offset}", "-c", program("pid/shapes.c"), status=1)
    assert words in result.stderr


def test_stacks_start_at_the_function_itself(mode):
    script = "pid$target::split:entry { @[ustack(2)] = count(); }"
    lines = [line.strip() for line in trace(script, program("pid/shapes.c"), *mode).lines]
    assert lines[0] == "shapes`split"
    assert lines[1].startswith("shapes`main+")


def test_assembly_that_shares_code(mode):
    script = """
        pid$target::asm_shared:entry { printf("entry\\n"); }
        pid$target::asm_sharer:return, pid$target::asm_runs_on:return,
        pid$target::asm_with_data:return { printf("%s %d\\n", probefunc, arg1); }"""
    traced = trace(script, program("pid/awkward.c"), *mode)
    assert sorted(traced.lines) == [
        *("asm_runs_on 12", "asm_sharer 102", "asm_with_data 195", "entry", "entry")
    ]
    assert traced.output.splitlines()[2] == "2 102 12 195"


def test_a_long_run_of_tail_calls_is_reported(mode):
    traced = trace('pid$target::p[io]ng:return { printf("%d\\n", arg1); }', program("pid/awkward.c"), *mode)
    assert traced.lines == ["0"] * 16 + ["77"] * 5
    assert re.match(r"sonde: 16 returns, of p.ng for one, fired at a tail call", traced.notices)


def test_a_function_that_cannot_be_probed_is_named_and_skipped():
    script = 'pid$target::asm_[ls][ot]*:entry /arg0/ { printf("%s\\n", probefunc); }'
    traced = trace(script, program("pid/awkward.c"))
    assert traced.lines == ["asm_locked"]
    assert re.fullmatch(r"sonde: skipping pid\d+:awkward:asm_stuck:entry: .*\n", traced.notices)


@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
def test_args_have_the_real_types(optimisation):
    script = r"""
        pid$target::make_large:entry { printf("%d\n", args[0]); }
        pid$target::inspect:entry {
            printf("%d %d %d %d %d\n", args[1]->id, args[1]->flags, args[1]->delta, args[1]->colour,
                args[1]->grid[1][2]);
            printf("%s %s %d\n", stringof(args[1]->tag), stringof(args[1]->name), args[1]->next->id);
            printf("%d %d %d %d\n", args[3], args[5], args[6], args[7]);
        }
        pid$target::inspect:return { printf("%d\n", args[1]->id); }"""
    lines = trace(script, program("pid/typed.c", optimisation)).lines
    assert lines == ["66", "7 5 -3 5 12", "tag first 8", "-4 10 11 -12", "8"]


def test_twenty_thousand_functions(mode):
    script = "pid$target::many_*:entry, pid$target::many_*:return { @[probename] = count(); }"
    with puppet(program("pid/many.c")) as target, tracing(script, *mode, "-p", target.pid) as tracer:
        assert ask(target, "") == "20000"
        result = tracer.interrupt()
    assert (result.stdout.split(), notices(result)) == (["entry", "20000", "return", "20000"], "")


def test_a_jump_from_far_away_into_a_function_is_no_entry():
    script = 'pid$target:a.out:host?:entry { printf("%s\\n", probefunc); }'
    assert sorted(trace(script, program("pid/far_jumps.c")).lines) == ["host1", "host2", "host3"]


@pytest.mark.parametrize(("name", "hits"), [("entry", 1), ("return", 2)])
def test_no_probe_moves_or_patches_across_a_jump_from_far_away(mode, name, hits):
    script = f'pid$target:a.out:late_host:{name} {{ printf("hit\\n"); }} pid$target::exit:entry {{ trace(arg0); }}'
    assert trace(script, program("pid/far_jumps.c"), *mode).lines == [*["hit"] * hits, "0"]
