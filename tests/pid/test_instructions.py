"""A probe on any instruction fires once for each execution and changes nothing, or is refused."""

import os
import re
from pathlib import Path

import pytest
from support.harness import program, run, sonde
from support.user_probes import trace

CALLS = 3
COUNT = '{ @[probefunc, probename] = count(); } END { printa("%s %s %@d\\n", @); }'
TRAPS = "an instruction that always traps"
VECTOR = "a VEX, EVEX, XOP or 3DNow! instruction"
PREFIXED = "an instruction with a segment, hint or notrack prefix"

# For each function, the instruction that is refused, and why.
REFUSED = {
    "syscall": ("syscall", "a system call"),
    "int_n": ("int", "a system call"),
    "int3": ("int3", TRAPS),
    "ud2": ("ud2", TRAPS),
    "hlt": ("hlt", TRAPS),
    "cli": ("cli", TRAPS),
    "port": ("in ", TRAPS),
    "rdmsr": ("rdmsr", TRAPS),
    "branches": ("ud2", TRAPS),
    "bound_branches": ("ud2", TRAPS),
    "jrcxz": ("ud2", TRAPS),
    "smsw": ("smsw", "an instruction that the kernel stands in for"),
    "cpuid": ("cpuid", "an instruction that a hypervisor stands in for"),
    "rep_movs": ("rep", "a repeated string instruction"),
    "repne_scas": ("rep", "a repeated string instruction"),
    "pushf": ("pushf", "a push of the flags"),
    "pushf_short": ("pushf", "a push of the flags"),
    "mov_ss": ("%eax,%ss", "a load of the stack segment"),
    "far_return": ("lret", "a far jump, call or return"),
    "lock": ("lock", "an instruction with a lock prefix"),
    "segment": ("ds cmp", PREFIXED),
    "hinted_branch": ("jne", PREFIXED),
    "padded_call": ("call", "a jump, call or return with an operand-size prefix"),
    "exchange": ("xchg", "an exchange with the opcode of nop"),
    "vex": ("vzeroupper", VECTOR),
    "vex_relative": ("vmovq", VECTOR),
    "evex": ("vpbroadcastb", VECTOR),
    "xop": ("vprotq", VECTOR),
    "xbegin": ("xbegin|xabort", "the start or end of a transaction"),
    "rseq": ("movq", "an instruction in a restartable sequence"),
}
RED_ZONE = "a five-byte nop without overwriting the red zone"
REFUSED_BY_SOME_KERNELS = {
    ("five_byte_nop", "9"): RED_ZONE,
    ("branches", "21"): RED_ZONE,
    ("ten_byte_nop", "9"): PREFIXED,
}


@pytest.fixture(scope="module")
def path():
    return program("pid/instructions.c")


@pytest.fixture(scope="module")
def alone(path):
    output = run(path).stdout
    assert {line.split()[1] for line in output.splitlines()} == {str(CALLS)}, output
    return output


def disassemble(path):
    """The text of each instruction, by its function and offset."""
    listing = run("objdump", "-d", "--no-show-raw-insn", "--section=.text", path).stdout
    sizes = dict(row[::-1] for row in re.findall(r"(\w+) T case_(\w+)", run("nm", "-S", path).stdout))
    found = {}
    for start, name, lines in re.findall(r"^(\w+) <case_(\w+)>:\n(.*?)\n\n", listing, re.M | re.S):
        for address, text in re.findall(r"^ *(\w+):\t([^<#\n]*)", lines, re.M):
            offset = int(address, 16) - int(start, 16)
            if offset < int(sizes[name], 16):
                found[name, f"{offset:x}"] = text
    return found


def observe(path, names, *options, predicate="", **keywords):
    probes = ", ".join(f"pid$target:a.out:case_*:{name}" for name in names)
    traced = trace(f"{probes} {predicate} {COUNT}", path, "-x", "verbose", *options, **keywords)
    counts = {(name[5:], probe): int(n) for name, probe, n in map(str.split, traced.lines)}
    skips = re.findall(r"skipping \S+:case_(\w+):(\w+): .*cannot probe (.*)", traced.notices)
    return traced.output, counts, {(name, probe): why for name, probe, why in skips}


def calls_of(alone):
    return {(name, probe): CALLS for name in alone.split()[::2] for probe in ("entry", "return")}


def expect(path, alone):
    """How often each instruction runs, and the hazard of each that has one."""
    runs, hazards = calls_of(alone), {}
    for (name, offset), text in disassemble(path).items():
        if name in REFUSED and re.search(REFUSED[name][0], text):
            hazards[name, offset] = REFUSED[name][1]
        is_jumped_over = text.startswith(("ud2", "int3")) and name not in ("ud2", "int3")
        if (name, "entry") in runs and not is_jumped_over:
            rounds = 4 if name == "loop" and text.startswith(("inc", "loop")) else 1
            runs[name, offset] = CALLS * rounds
    return runs, hazards


def without(places, others):
    return {place: value for place, value in places.items() if place not in others}


def test_a_probe_exactly_on_every_instruction(path, alone):
    runs, hazards = expect(path, alone)
    output, counts, refused = observe(path, ["*"], predicate="/uregs[R_PC]/")
    assert output == alone
    assert dict(refused.items() - REFUSED_BY_SOME_KERNELS.items()) == hazards
    assert counts == without(runs, refused)


def test_a_probe_moves_off_a_hazard_if_it_can(path, alone, mode):
    runs, hazards = expect(path, alone)
    output, counts, refused = observe(path, ["*"], *mode)
    assert output == alone
    assert refused.items() <= (hazards | REFUSED_BY_SOME_KERNELS).items()
    assert counts == without(runs, refused)
    assert not {name for name, _ in refused} & {"syscall", "rep_movs", "pushf", "cpuid", "vex"}


def test_entries_and_returns_move_to_safe_instructions(path, alone, mode):
    assert observe(path, ["entry", "return"], *mode) == (alone, calls_of(alone), {})


def test_a_moved_probe_keeps_its_turn(path, mode):
    script = """pid$target::case_syscall:5 { printf("syscall\\n"); }
                pid$target::case_syscall:0 { printf("mov\\n"); }
                pid$target::case_syscall:7 { printf("test\\n"); }"""
    assert trace(script, path, *mode).lines == ["mov", "syscall", "test"] * CALLS


def test_a_hazard_that_is_asked_for_is_an_error(path):
    result = sonde("-n", "pid$target::case_syscall:5 { trace(uregs[R_RAX]); }", "-c", path, status=1)
    assert "case_syscall:5: the kernel cannot probe a system call" in result.stderr


def test_a_usdt_note_on_a_hazard(path, alone):
    traced = trace('classes$target:::* { printf("%s\\n", probename); }', path)
    assert (traced.output, traced.lines) == (alone, ["on_nop"])
    assert "on_pushf: the kernel cannot probe a push of the flags" in traced.notices


def test_an_allocator_that_starts_with_a_hazard(path):
    result = sonde("leaks", "--no-agent", "--alloc", "pool_get:0", "-c", path, status=1)
    assert "pool_get: the kernel cannot probe a push of the flags" in result.stderr


@pytest.mark.skipif(
    "user_shstk" in Path("/proc/cpuinfo").read_text(), reason="this kernel may pass sonde's trial"
)
def test_calls_are_avoided_where_a_shadow_stack_is_asked_for(path, alone):
    environment = os.environ | {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=SHSTK"}
    output, counts, refused = observe(path, ["0", "return"], env=environment)
    assert output == alone
    assert counts["call_last", "return"] == counts["arithmetic", "0"] == CALLS
    for name in ("call", "call_memory", "call_last"):
        assert refused[name, "0"] == "a call in a process with a shadow stack"
