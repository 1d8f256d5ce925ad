"""Debian's stripped php, traced as it is."""

import re
from pathlib import Path

from support.harness import PROGRAMS, Process, run, sonde, tracing, wait_until
from support.user_probes import ask, code_is_as_in_file, notices, trace

CYCLES = f"php {PROGRAMS}/pid/cycles.php"


def test_timing_a_compilation():
    script = """
        pid$target:php:compile_file:entry { self->began = timestamp; }
        pid$target:php:compile_file:return { printf("%d\\n", timestamp - self->began); }"""
    (line,) = trace(script, CYCLES).lines
    assert 0 < int(line) < 60e9


def test_every_exported_function_is_listed():
    lines = sonde("-ln", "pid$target:php::entry", "-c", CYCLES).stdout.splitlines()[1:]
    symbols = run("sh", "-c", "nm -D --defined-only $(command -v php)").stdout
    handlers = [line for line in lines if (name := line.split()[3]).startswith("zif_") and f" {name}\n" not in symbols]
    assert len(lines) - len(handlers) == len(set(re.findall(r"^(\w+) T ", symbols, re.M)))


def test_the_collectors_count_by_its_old_name_and_its_new(mode):
    script = """pid$target:php:zend_gc_collect_cycles:return, pid$target:php:gc_collect_cycles:return {
        printf("%s %d\\n", probefunc, arg1); }"""
    traced = trace(script, CYCLES, *mode)
    assert traced.output == "collected 642\n"
    assert sorted(traced.lines) == ["gc_collect_cycles 642", "zend_gc_collect_cycles 642"]
    assert traced.notices.count("is a pointer to zend_gc_collect_cycles") == 1


def test_malloc_stacks_in_a_running_php():
    loop = 'echo "ready\n"; while (fgets(STDIN)) { preg_match("/a" . ++$n . "/", ""); echo "done\n"; }'
    script = "pid$target:libc:malloc:entry { @[ustack(3)] = quantize(arg0); }"
    with Process("php", "-n", "-d", "error_reporting=0", "-r", loop) as php:
        php.wait_for("ready")
        with tracing(script, "-p", php.pid) as tracer:
            ask(php, "")
            output = tracer.interrupt().stdout
    assert re.search(r"libc.so.6`malloc\n( +\S+`\S+\n){2}\s+value +-+ Distribution", output)


def test_all_functions_leave_no_trace(mode):
    with Process("php", "-n", "-r", 'echo "ready\n"; while (fgets(STDIN)) echo "done\n";') as php:
        php.wait_for("ready")
        with tracing("pid$target:php::entry { @ = count(); }", *mode, "-p", php.pid) as tracer:
            assert ask(php, "") == "done"
            result = tracer.interrupt()
        assert (int(result.stdout) > 0, notices(result)) == (True, "")
        assert code_is_as_in_file(php.pid)
        assert ask(php, "") == "done"


def declared_values():
    """For entries and returns, how many of the printed values PHP's headers say mean something."""
    folder = Path(run("php-config", "--include-dir").stdout.strip())
    headers = "".join(path.read_text(errors="replace") for path in folder.rglob("*.h"))
    counts = {}
    for result, name, parameters in re.findall(r"^\w*API ([^(;{]*?)(\w+)\((.*)\)[^{]*?;", headers, re.M):
        integers = [p for p in parameters.split(",") if not re.fullmatch(r" *(void|double \w+|\.*)", p)]
        counts[name, ">"] = len(integers)
        counts[name, "<"] = 1 if re.search(r"\b(void|double)\b[^*]*$", result) else 2
    for name in run("php", "-n", "-r", 'echo implode(" ", get_defined_functions()["internal"]);').stdout.split():
        counts[f"zif_{name}", ">"], counts[f"zif_{name}", "<"] = 2, 1  # ZEND_FUNCTION
    return counts


def test_fibers_switch_under_return_probes(mode):
    command = f"php -n {PROGRAMS}/pid/work.php 1"
    script = "pid$target:php:*fiber*:return, pid$target:php:*fcontext:return { @ = count(); }"
    traced = trace(script + "pid$target:php:zend_call_function:return { @ = count(); }", command, *mode)
    assert traced.output == run(*command.split()).stdout
    assert int(traced.lines[0]) > 5
    assert "of jump_fcontext for one, fired at a tail call" in traced.notices


def test_faster_paths_change_no_result(tmp_path):
    """Every call of every exported function, with probes where they are named, moved and patched."""
    script = """
        pid$target:php::entry { EXACT printf("%s > %x %x %x %x %x %x %x\\n", probefunc, arg15,
            arg0, arg1, arg2, arg3, arg4, arg5); }
        pid$target:php::return { EXACT printf("%s < %x %x %x\\n", probefunc, arg15, arg0, arg1); }"""
    counts = declared_values()

    def calls(pid, exact, *options):
        log = tmp_path / f"{pid}.log"
        begin = f'BEGIN {{ system("kill -USR1 {pid}"); }}'
        options = ("-qw", "-b", "32m", "-x", "strsize=64", "-o", log, *options, "-p", pid)
        wait_until(lambda: "sigtimedwait" in Path(f"/proc/{pid}/wchan").read_text())
        assert notices(sonde(*options, "-n", script.replace("EXACT", exact) + begin)) == ""
        lines = (line.split() for line in log.read_text().splitlines() if line)
        return [words[: 3 + counts.get((words[0], words[1]), 1)] for words in lines]

    with Process("php", "-n", PROGRAMS / "pid/replay.php", "1") as php:
        php.wait_for("ready")
        children = Path(f"/proc/{php.pid}/task/{php.pid}/children").read_text().split()
        exact = calls(children[0], "this->pc = uregs[16];")
        others = [calls(children[1], ""), calls(children[2], "", "-x", "fastprobes")]
        assert len({php.read_line() for _ in children}) == 1
    called = {(words[0], words[1]) for words in exact}
    assert len(called) > 400 and len(called & counts.keys()) > 0.9 * len(called)
    for other in others:
        assert len(other) == len(exact)
        differences = [f"{a} | {b}" for a, b in zip(exact, other) if a != b]
        assert not differences, "\n".join(differences[:20])
