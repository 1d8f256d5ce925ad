"""USDT probes under -x fastprobes give what plain ones give."""

import re
from pathlib import Path
from random import Random

import pytest
from support.harness import Process, program, sonde, tracing, wait_until
from support.user_probes import ask, code_is_as_in_file, trace

FAST = ("-x", "fastprobes")
FUNCTIONS = 150
CAN_BATCH = "fsgsbase" in Path("/proc/cpuinfo").read_text()
REGISTERS = ("rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11")
# Few lists, as each has a program. Memory through rbx can't be recorded.
OPERANDS = (
    "8@%r9 8@%r8 8@%rcx 8@%rdx 8@%rsi 8@%rdi",
    "8@%rsi -4@%edi 1@%ah -4@$-7 8@%r11 2@%r10w",
    "8@-8(%rsp) -4@-128(%rsp) 8@(%rsp) 8@%rax",
    "8@(%rbx) 8@%rdx",
    "8@$1",
)
MAIN = r"""
#include <stdio.h>
extern long (*const functions[])(long, long *);
int main(void)
{
    for (int i = 0; functions[i]; i++)
        for (long seed = 1; seed < 5; seed++)
            printf("%ld\n", functions[i](seed * 0x1234567891, &(long){seed}));
}
"""


def random_function(chance, name):
    """Its result depends on every register, the flags and the red zone, at every probe."""

    def instruction():
        a, b = chance.choices(REGISTERS, k=2)
        return chance.choice(
            (
                f"adc %{a}, %{b}",
                f"adc $0x12345, %{a}",
                "adc %ecx, %eax",
                f"sbb -8(%rsp), %{a}",
                f"xor %{a}, -128(%rsp)",
                f"add %{a}, (%rsp)",
                f"add %{a}, (%rbx)",
                "cmc",
                "call helper",
            )
        )

    lines = ["push %rbx", ".cfi_def_cfa_offset 16", "push %rdi", ".cfi_def_cfa_offset 24", "mov %rsi, %rbx"]
    lines += [f"imul ${chance.randrange(999)}, (%rsp), %{register}" for register in REGISTERS]
    lines += ["mov %rax, -8(%rsp)", "mov %rcx, -128(%rsp)"]
    body = [instruction() for _ in range(8)]
    body = [f"{line}; mov %rax, -8(%rsp)" if "call" in line and chance.random() < 0.5 else line for line in body]
    for _ in range(2):
        body.insert(chance.randrange(9), f"STAP_PROBE1(random, here, {chance.choice(OPERANDS)})")
    start, end = sorted(chance.sample(range(len(body)), 2))
    body.insert(end, f".L{name}:")
    body.insert(start, chance.choice(("jc", "{disp32} jnc")) + f" .L{name}")
    lines += body + [f"adc {place}, %rax" for place in ("-8(%rsp)", "-128(%rsp)", *(f"%{r}" for r in REGISTERS))]
    lines += ["pop %rdi", ".cfi_def_cfa_offset 16", "pop %rbx", ".cfi_def_cfa_offset 8"]
    lines += [*chance.choice(((), (f"STAP_PROBE1(random, here, {OPERANDS[1]})",))), "ret"]
    head = [".p2align 4", f".type {name}, @function", f"{name}:", ".cfi_startproc"]
    return [*head, *lines, ".cfi_endproc", f".size {name}, . - {name}"]


@pytest.fixture(scope="module")
def random_program(tmp_path_factory):
    chance, folder = Random(1), tmp_path_factory.mktemp("usdt")
    names = [f"random_{i}" for i in range(FUNCTIONS)]
    lines = ["#include <sys/sdt.h>", ".text", "helper: ret"]
    lines += [line for name in names for line in random_function(chance, name)]
    lines += [".data", ".globl functions", f"functions: .quad {', '.join(names)}, 0"]
    (folder / "functions.S").write_text("\n".join(lines) + "\n")
    (folder / "main.c").write_text(MAIN)
    return program(str(folder / "functions.S"), str(folder / "main.c"), "-no-pie", "-Wl,-z,noexecstack")


SHOW = 'random$target:::here { printf("%s %d %d %d %d %d %d\\n", probefunc, arg0, arg1, arg2, arg3, arg4, arg5); }'
ENDS = 'pid$target::random_*:entry, pid$target::random_*:return { printf("%s\\n", probename); }'
NUMBERED = 'random$target:::here { printf("%d %d\\n", ++self->hits, arg1); }'


@pytest.mark.parametrize("script", [SHOW, SHOW + ENDS, NUMBERED], ids=["alone", "among pid probes", "self"])
def test_random_code_gives_the_same_firings_and_results(random_program, script):
    plain, fast = trace(script, random_program), trace(script, random_program, *FAST)
    assert len(plain.lines) > 4 * FUNCTIONS
    assert fast == plain


def test_it_says_how_many_sites_stay_uprobes(random_program):
    said = sonde(*FAST, "-n", "random$target:::here { @ = count(); }", "-c", random_program).stderr
    plain, wanted = map(int, re.search(r"(\d+) of (\d+) USDT sites .* get plain probes", said).groups())
    assert 0 < plain < wanted / 2


def test_hits_are_batched_with_their_own_times():
    script = """self int next; self uint64_t last;
        bench$target:::mark { @in_order = sum(arg0 == self->next && timestamp > self->last);
        self->next = arg0 + 1; self->last = timestamp; }"""
    with Process(program("pid/timed_calls.c"), "marked", 50_000) as target:
        target.wait_for("ready")
        with tracing(script, *FAST, "-p", target.pid) as tracer:
            assert ("bpf-map" in Path(f"/proc/{target.pid}/maps").read_text()) == CAN_BATCH
            assert ask(target, "").startswith("took")
            assert tracer.interrupt().stdout.split() == ["50000"]
        assert code_is_as_in_file(target.pid)


ORDERS = "shop2$target:::order-placed { @ = count(); }"


def test_the_semaphore_falls_after_a_kill_and_a_plain_probe_takes_the_patches_out():
    with Process(program("pid/markers.c")) as target:
        assert target.read_line() == "semaphore 0"
        with tracing(ORDERS, *FAST, "-p", target.pid):
            assert "sonde-fastprobes" in Path(f"/proc/{target.pid}/maps").read_text()
            assert ask(target, "") == "semaphore 1"
            second = sonde("-qn", ORDERS + "BEGIN { exit(0); }", "-p", target.pid)
            assert "may not fire until another sonde" in second.stderr
        wait_until(lambda: ask(target, "") == "semaphore 0")
        with tracing(ORDERS, "-p", target.pid) as tracer:
            ask(target, "")
            assert tracer.interrupt().stdout.split() == ["3"]
        assert code_is_as_in_file(target.pid)


def test_sites_fire_once_after_an_exec(mode):
    with Process(program("pid/markers.c")) as target:
        target.read_line()
        with tracing(ORDERS, *mode, "-p", target.pid) as tracer:
            assert [ask(target, line) for line in ("", "x", "")] == ["semaphore 1"] * 3
            assert tracer.interrupt().stdout.split() == ["9"]
        wait_until(lambda: ask(target, "") == "semaphore 0")


def test_python_gives_the_same_firings(tmp_path):
    (tmp_path / "work.py").write_text("import gc, json\nfor i in range(3): json.dumps([i]); gc.collect(i)\n")
    script = """python$target:::gc-start { printf("%d\\n", arg0); }
        python$target:::import-find-load-start { printf("%s\\n", copyinstr(arg0)); }
        python$target:::audit, python$target:::function-entry { @[probename] = count(); }"""
    command = f"/usr/bin/python3 -I -S -B {tmp_path}/work.py"
    plain, fast = trace(script, command), trace(script, command, *FAST)
    assert {"json", "2"} <= set(plain.lines)
    assert fast == plain
