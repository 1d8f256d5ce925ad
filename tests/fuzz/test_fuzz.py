"""Builds each NAME_fuzz.c with libFuzzer, ASan and UBSan, and runs it from its seeds."""

import shutil
from pathlib import Path

import pytest
from support.harness import BUILD, ROOT, run

HERE = Path(__file__).parent
TARGETS = sorted(path.name.removesuffix("_fuzz.c") for path in HERE.glob("*_fuzz.c"))
LIBRARIES = [f"-l{name}" for name in ("bpf", "dw", "elf", "Zydis", "iberty", "jansson", "protobuf-c", "lzma", "zstd", "deflate", "z", "m")]
FLAGS = ["-g1", "-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/src", f"-I{BUILD}/generated", "-fno-sanitize-recover=all"]

# The sources that are instrumented for each target. The rest comes from the ordinary build.
COVERED = {
    "probes": [
        *(f"src/providers/pid/{name}.c" for name in ("anchors", "body", "entrances", "switches")),
        *(f"src/providers/pid/{name}.c" for name in ("parts", "values", "fast/windows")),
        *("src/providers/usdt/notes.c", "src/arch/x86_64/operand.c", "src/arch/x86_64/scan.c"),
    ],
    "front_end": ["src/dlang/*.c"],
    "elf": [*(f"src/elf/{name}.c" for name in ("elf", "compressed", "debug_file", "debug_frame", "functions", "symbols")), "src/stacks/unwind_table.c"],
    "go_tables": ["src/languages/go/tables/*.c"],
    "heap_channel": ["src/heap/trackers/agent/channel.c", "src/providers/heap/blocks/*.c", "src/providers/heap/*.c"],
    "java_classes": ["src/languages/java/hotspot/*.c"],
    "maps": ["src/process/mappings.c"],
    "perf_map": ["src/stacks/perf_map.c"],
    "cfi": ["src/abi/cfi*.c"],
    "saved_stacks": ["src/report/*stack*.c", "src/report/pprof*.c", "src/report/folded.c"],
    "seccomp": ["src/inject/seccomp.c"],
    "journal": ["src/inject/patches.c"],
    "php_channel": ["src/languages/php/provider/link.c", "src/languages/php/provider/catalog.c"],
    "python_code": ["src/languages/python/cpython/code.c", "src/languages/python/cpython/lines.c"],
}
EXTRA_SEEDS = {"front_end": ["tests/lang/**/*.d", "examples/*.d"]}


def matching(patterns):
    return [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def fuzz(name, folder, optimisation, *options, timeout_s):
    program = folder / name
    sources = [HERE / f"{name}_fuzz.c", *matching(COVERED[name])]
    sanitizers = "-fsanitize=fuzzer,address,undefined"
    core = BUILD / "libsonde_core.a"
    command = ("clang", optimisation, sanitizers, *FLAGS, *sources, core, *LIBRARIES, "-o", program)
    run(*command, timeout_s=300)

    corpus = folder / "corpus"
    corpus.mkdir()
    seeds = matching([f"tests/fuzz/seeds/{name}/*", *EXTRA_SEEDS.get(name, [])])
    assert seeds
    for number, seed in enumerate(seeds):
        shutil.copy(seed, corpus / str(number))
    words = [f"-dict={path}" for path in HERE.glob(f"{name}.dict")]
    limits = ("-max_len=2048", "-timeout=20")
    # libFuzzer learns from what is compared, addresses too, so a seed alone does not fix the run.
    result = run("setarch", "-R", program, *limits, *words, *options, corpus, cwd=folder, timeout_s=timeout_s)
    assert "Done " in result.stderr


@pytest.mark.timeout(400)
@pytest.mark.parametrize("name", TARGETS)
def test_short_seeded_run(name, tmp_path):
    fuzz(name, tmp_path, "-O0", "-seed=1", "-reload=0", "-runs=5000", timeout_s=100)


@pytest.mark.long
@pytest.mark.timeout(1000)
@pytest.mark.parametrize("name", TARGETS)
def test_ten_minutes(name, tmp_path):
    fuzz(name, tmp_path, "-O1", "-max_total_time=600", timeout_s=700)
