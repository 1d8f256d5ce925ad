"""Patches come and go while contexts are parked at every instruction, the trampolines' included."""

import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.harness import PROGRAMS, SONDE, Process, program, sonde, tracing
from support.leak_reports import built
from support.user_probes import ask, code_is_as_in_file, notices, puppet

SHAPES = [f"shape_{name}" for name in ("pushes", "copies", "forks", "spills", "hops")]
PADDING_BYTES = set(bytes.fromhex("000f1f2e404480846690cc"))
SCRIPT = """
    BEGIN { printf("live\\n"); }
    pid$target::shape_*:entry { @[probefunc, probename] = sum(arg0); }
    pid$target::shape_*:return { @[probefunc, probename] = sum(arg1); }
    END { printa("%s:%s %@d\\n", @); }"""
WAYS = {
    "fastprobes": (("-q", "-x", "fastprobes", "-n", SCRIPT), "live", "stdout"),
    "latency": (("latency", "--fast", *SHAPES), "Ctrl-C", "stderr"),
    "leaks": (("leaks",), "tracking process", "stderr"),
}


@contextmanager
def patching(way, pid):
    arguments, announcement, stream = WAYS[way]
    with Process(SONDE, *arguments, "-p", pid) as tracer:
        tracer.wait_for(announcement, stream)
        yield tracer


def changed_code(pid, name):
    """File offsets at which the code differs from the file's, but for hops that lead back nearby."""
    rows = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    (code,) = (row for row in rows if row[1] == "r-xp" and row[-1].endswith(name))
    start, end = (int(address, 16) for address in code[0].split("-"))
    offset = int(code[2], 16)
    original = Path(code[-1]).read_bytes()[offset:][: end - start]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(start)
        now = memory.read(end - start)
    changed, hop_end = [], 0
    for at in (at for at, (old, new) in enumerate(zip(original, now)) if old != new):
        distance = int.from_bytes(now[at + 1 : at + 5], "little", signed=True)
        if now[at] == 0xE9 and -134 <= distance <= 121 and set(original[at : at + 5]) <= PADDING_BYTES:
            hop_end = at + 5
        elif at >= hop_end:
            changed.append(offset + at)
    return changed


def patches_in(pid):
    return changed_code(pid, str(Path(f"/proc/{pid}/exe").resolve())) + changed_code(pid, "/libc.so.6")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["undone", "killed"])
@pytest.mark.parametrize("way", WAYS)
def test_parked_contexts_go_on(way, ending):
    with puppet(program("pid/parked.c")) as target:
        unpatched_count = int(ask(target, "park"))
        assert unpatched_count > 100
        with patching(way, target.pid) as tracer:
            assert patches_in(target.pid)
            ask(target, "resume")
            parked_count = int(ask(target, "park"))
            assert parked_count >= unpatched_count
            tracer.popen.send_signal(ending)
            assert "can't" not in tracer.finish().stderr
        if ending == signal.SIGINT:
            assert not patches_in(target.pid)
            assert int(ask(target, "resume")) == parked_count
        with patching(way, target.pid) as tracer:
            ask(target, "resume")
            assert "can't" not in tracer.interrupt().stderr
        assert not patches_in(target.pid)
        assert ask(target, "call") == "5"


def test_a_hop_stays_only_if_a_context_is_parked_on_it():
    with puppet(program("pid/parked.c")) as target:
        for command, stays in (("call", False), ("park", True)):
            with patching("fastprobes", target.pid) as tracer:
                answer = ask(target, command)
                tracer.interrupt()
            assert not patches_in(target.pid) and code_is_as_in_file(target.pid) != stays
        assert ask(target, "resume") == answer


def test_an_entry_that_starts_over_fires_once_with_its_arguments():
    with puppet(program("pid/parked.c")) as target:
        for _ in range(2):
            with tracing(SCRIPT, "-x", "fastprobes", "-p", target.pid) as tracer:
                assert ask(target, "call") == "5"
                result = tracer.interrupt()
            sums = dict(line.split() for line in result.stdout.splitlines() if ":" in line)
            assert sums == {f"{name}:entry": "15" for name in SHAPES} | {
                f"{name}:return": "2015" for name in SHAPES
            }


def test_a_hop_can_go_in_a_neighbours_padding():
    script = "pid$target::beside:entry, pid$target::roomy:return { @ = sum(probename == \"entry\" ? arg0 : arg1); }"
    result = sonde("-x", "fastprobes", "-n", script, "-c", program("pid/cramped.c"))
    assert "plain probes" not in result.stderr and int(result.stdout) == 6


def test_a_place_with_no_room_gets_a_plain_probe_and_a_notice():
    script = "pid$target::cramped:entry { @ = sum(arg0); }"
    result = sonde("-x", "fastprobes", "-n", script, "-c", program("pid/cramped.c"))
    assert "1 of 1 places in pid" in result.stderr and "get plain probes" in result.stderr
    assert int(result.stdout) == 41
    result = sonde("leaks", "--alloc", "cramped", "-c", program("pid/cramped.c"))
    assert "using eBPF" in result.stderr and "can't patch cramped" in result.stderr


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", ()),
        ("gcc", ("-static",)),
        ("gcc", ("-static-pie",)),
        ("gcc", ("-l:libjemalloc.so.2",)),
        ("gcc", ("-l:libtcmalloc_minimal.so.4",)),
        ("musl-gcc", ()),
        ("musl-gcc", ("-static",)),
    ],
    ids=["glibc", "static", "static-pie", "jemalloc", "tcmalloc", "musl", "static-musl"],
)
def test_every_usual_allocator_takes_the_agent(compiler, flags):
    result = sonde("leaks", "-c", built("functions.c", *flags, compiler=compiler))
    assert "can't" not in result.stderr and "eBPF" not in result.stderr


def test_the_journal_of_release_0_1_0_is_undone():
    """That release wrote the sample, for `latency --fast` on parked.c, and was then killed."""
    originals = {
        0x401460: "f30f1efa53",
        0x401478: "c30f1f8000",
        0x401480: "4889f831ff",
        0x40148E: "c366662e0f",
    }

    def code(pid):
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            return {at: (memory.seek(at), memory.read(5).hex())[1] for at in originals}

    with Process(program("pid/journal_host.c"), PROGRAMS / "pid/journal-0.1.0.bin") as target:
        target.wait_for("ready")
        assert all(now.startswith("e9") for now in code(target.pid).values())
        result = sonde("-qn", "pid$target::main:entry {} BEGIN { exit(0); }", "-p", target.pid)
        assert notices(result) == ""
        assert code(target.pid) == originals
