"""Arguments are where the ABI, or a USDT note, says."""

import pytest
from support.harness import PROGRAMS, Process, program, run, tracing, wait_until
from support.user_probes import ask, trace

SECOND = """empty plain floats mixed large packed holder heir copied dynamic bits vector wide extended complex
member text shared pair gives_class gives_large gives_mixed gives_complex Object.Object Object.method pack""".split()


@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++", marks=pytest.mark.long)])
def test_an_argument_after_every_kind_of_value(compiler):
    indexes = {**dict.fromkeys(SECOND, 1), "spilled": 8}
    script = "".join(f'pid$target:a.out:{name}:entry {{ printf("{name} %d\\n", args[{i}]); }}' for name, i in indexes.items())
    lines = trace(script, program("pid/passing.cc", "-O0", "-w", "-std=c++17", compiler=compiler)).lines
    assert sorted(lines) == sorted(f"{name} 42" for name in indexes)


@pytest.mark.parametrize(
    ("linker", "flags"), [("bfd", ["-g"]), ("lld", []), ("gold", ["-g", "-masm=intel"])]
)
def test_usdt_namesakes_and_semaphores(linker, flags, tmp_path):
    for name, level in (("first", 10), ("second", 20)):
        defines = (f"-DREPORT={name}", f"-DLEVEL={level}")
        run("gcc", "-O2", "-fPIC", "-c", *flags, *defines, PROGRAMS / "pid/namesakes.c", "-o", f"{name}.o", cwd=tmp_path)
    run("gcc", "-shared", f"-fuse-ld={linker}", "first.o", "second.o", "-o", "libtwins.so", cwd=tmp_path)
    script = 'twins$target:::level { printf("%d %d %d\\n", arg0, arg1, arg2); }'
    traced = trace(script, f"{program('pid/namesakes_host.c')} {tmp_path}/libtwins.so", "-Z")
    assert (traced.output, traced.lines) == ("1\n1\n", ["11 10 -5", "21 20 -5"] * 2)
    with Process(program("pid/namesakes_host.c"), tmp_path / "libtwins.so", "keep") as target:
        with tracing(script, "-Z", "-p", target.pid):
            assert ask(target, "") == "1"
        wait_until(lambda: ask(target, "") == "0")


@pytest.mark.parametrize("flags", [(), ("-masm=intel",)])
def test_usdt_reads_a_thread_local_variable(flags):
    path = program("pid/thread_local.c", *flags)
    assert "fs:own@tpoff" in run("readelf", "-n", path).stdout
    assert trace('local$target:::value { printf("%d\\n", arg0); }', path).lines == ["-7"]
