"""Names as people type them, names as sonde prints them, and calls that go elsewhere."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest
from support.harness import BUILD, PROGRAMS, ROOT, Process, make_once, program, run, sonde, wait_until
from support.jobs import phpcs_command
from support.jvm import Jvm, compile_java, jdk
from support.php import DEBIAN, SCRIPTS, php
from support.user_probes import trace

SAMPLE_OR_ALL = pytest.mark.parametrize("most", [40, pytest.param(None, marks=[pytest.mark.long, pytest.mark.timeout(3600)])])


def report(*arguments, **options):
    return json.loads(sonde("latency", "--json", *arguments, **options).stdout.splitlines()[-1])


def calls(*arguments):
    return {row["function"]: row["calls"] for row in report(*arguments)["functions"]}


def meant(pid, *names):
    """The functions that the names stand for."""
    made = report("--duration", "1ms", "-p", pid, *names)
    return {row["function"] for row in made["functions"]} | set(made["not_called"])


def listed(*arguments):
    """The module and function of each probe."""
    rows = map(json.loads, sonde("-l", "-x", "oformat=json", *arguments, timeout_s=600).stdout.splitlines())
    return {(row["module"], row["function"]) for row in rows}


def batches(names, most, size=40):
    names = sorted(names)
    random.Random(13).shuffle(names)
    return [names[:most][at : at + size] for at in range(0, len(names[:most]), size)]


def cxx(*flags):
    return program("pid/spellings.cc", *flags)


def rust(mangling):
    if not shutil.which("rustc"):
        pytest.skip("Rust is not installed")
    path = BUILD / "programs" / f"rust-{mangling}" / "spellings"
    flags = ["-Csymbol-mangling-version=v0"] if mangling == "v0" else []
    return make_once(path, lambda: run("rustc", *flags, "-o", path, PROGRAMS / "pid/spellings.rs"))


def count_each(path, names):
    script = "".join(f'pid$target:a.out:"{name}":entry {{ @[{i}] = count(); }}' for i, name in enumerate(names))
    seen = dict(map(int, line.split()) for line in trace(script, path).lines)
    return {name: seen.get(i) for i, name in enumerate(names)}


@pytest.mark.parametrize("flags", [(), pytest.param(("-O0",), marks=pytest.mark.long)])
def test_cxx_as_typed(flags):
    wanted = {
        "depot::hidden": 2, "depot::(anonymous namespace)::hidden()": 2, "depot::Crate::label": 3, "label": 3,
        "Crate::label() const": 3, "depot::Crate::put": 15, "Crate::put()": 15, "depot::Crate::put(int)": 1,
        "depot::Crate::put(char const*)": 2, "depot::Crate::put(char*)": 4, "Crate::put(const std::string &)": 8,
        "Crate::put(const char *)": 2, "depot::Crate::operator*": 1, "depot::Crate::operator*=": 2,
        "depot::Crate::operator[]": 3, "Crate::operator()": 4, "Crate::operator<": 5, "Crate::operator <<": 6,
        "Crate::operator bool": 7, "depot::Shelf::stock": 3, "Shelf<int>::stock": 1, "Shelf<std::string>::stock": 2,
        "Shelf::swap": 5, "::tagged": 6, "main::{lambda}::operator()": 7, "depot::Crate::size": 9,
        "void depot::Shelf<int>::swap<double>(double)": 5, "depot::Crate::Crate": 1, "depot::Crate::~Crate": 1,
    }  # fmt: skip
    assert count_each(cxx(*flags), wanted) == wanted


def test_latency_takes_operators_frames_and_classes():
    names = ("depot::Crate::operator*", "spellings`depot::Crate::put(char*)+0x4", "tagged[abi:cxx11]", "depot::Shelf<int>")
    assert calls("-c", cxx(), *names) == {
        "spellings:depot::Crate::operator*": 1,
        "spellings:depot::Crate::put(char*)": 4,
        "spellings:tagged[abi:cxx11]": 6,
        "spellings:depot::Shelf<int>::stock": 1,
        "spellings:depot::Shelf<int>::swap<double>": 5,
    }


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("Crate::put(long)", "depot::Crate::put(int)"), ("Shelf::stok", "Shelf<int>::stock"), ("Box::label", "Crate::label")],
)
def test_a_miss_offers_names_that_can_be_typed(typed, offered):
    assert offered in sonde("latency", "-c", cxx(), f"a.out:{typed}", status=1).stderr.split("nearest")[1]


@pytest.mark.parametrize("mangling", ["default", "v0"])
def test_rust_as_typed(mangling):
    wanted = {"spellings::wrap": 2, "Parcel::weigh": 3, "Weigh::weigh": 3, "spellings::Parcel::open": 4, "spellings::main::{{closure}}": 5}
    assert count_each(rust(mangling), wanted) == wanted


@SAMPLE_OR_ALL
@pytest.mark.parametrize("code", ["libstdc++", "default", "v0"])
def test_native_names_come_back(code, most):
    module, path = (code, cxx()) if code == "libstdc++" else ("a.out", rust(code))
    for batch in batches(listed("-n", f"pid$target:{module}::entry", "-c", path), most):
        labels = [f"{module}:{function}" for module, function in batch]
        script = sonde("latency", "--print-script", "-c", path, *labels).stdout
        descriptions = {line.rstrip(",") for line in script.splitlines() if re.search(r":entry,?$", line)}
        found = listed("-n", ",".join(descriptions), "-c", path)
        # A plain name also means the versions that older programs bind to.
        assert set(batch) <= found and all(name in batch or (name[0], name[1].split("@")[0]) in batch for name in found)


@SAMPLE_OR_ALL
def test_signatures_as_other_tools_print_them(most):
    library = run("g++", "-print-file-name=libstdc++.so").stdout.strip()
    symbols = run("nm", "-D", "--defined-only", library).stdout
    for batch in batches(set(re.findall(r" [TW] (_Z\w+)@@", symbols)), most):
        signatures = run("c++filt", "--no-verbose", *batch).stdout.splitlines()
        by_symbol, by_signature = (
            listed("-n", ",".join(f'pid$target:libstdc++:"{name}":entry' for name in names), "-c", cxx())
            for names in (batch, signatures)
        )
        assert {name.split("@")[0] for _, name in by_signature} == {name.split("@")[0] for _, name in by_symbol}


@pytest.mark.parametrize("how", [[], ["--fast"]])
def test_calls_of_a_clone_are_counted(how):
    path = program("pid/clones.c", "-O3")
    assert "blend.constprop" in run("nm", path).stdout
    assert calls(*how, "-c", path, "blend") == {"clones:blend": 42}


def test_a_script_is_told_what_it_misses():
    script = """pid$target::blend:entry { @[args[1]] = count(); }
                pid$target::guarded:entry, pid$target::twin_a:entry { @[0] = count(); }"""
    traced = trace(script, program("pid/clones.c", "-O3"))
    assert [line.split() for line in traced.lines] == [["0", "3"], ["7", "12"]]
    assert "calls of clones:blend that go to its clone blend.constprop.0" in traced.notices
    assert "clones:guarded is also inlined in 1 place," in traced.notices
    assert "clones:twin_a shares its code with twin_b" in traced.notices


def test_a_function_that_is_only_inlined_is_said_to_be():
    assert "is inlined in 1 place" in sonde("latency", "-c", program("pid/clones.c", "-O3"), "vanished", status=1).stderr


@pytest.mark.parametrize("name", ["guarded", "a.out:guard*d"])
def test_never_is_not_said_of_what_is_inlined(name):
    printed = sonde("latency", "-c", f"{program('pid/clones.c', '-O3')} directly", name).stdout
    assert "clones:guarded was not entered, but its inlined copies or clones may have run" in printed


def test_a_glob_says_which_rows_miss_calls():
    made = report("-c", f"{program('pid/clones.c', '-O3')} directly", "a.out:[bg]*")
    rows = {row["function"].split(".isra")[0]: (row["calls"], row.get("misses_calls")) for row in made["functions"]}
    assert rows == {"clones:blend": (12, True), "clones:blend.constprop.0": (30, None)}
    assert made["may_have_run"] == ["clones:guarded"]


def test_never_is_qualified_without_debug_information(tmp_path):
    path = tmp_path / "plain"
    (tmp_path / "plain.c").write_text("volatile int n; void inlined(void) { n++; } int main() { inlined(); }")
    run("cc", "-O2", "-o", path, tmp_path / "plain.c")
    printed = sonde("latency", "-c", path, "inlined").stdout
    assert "was never called, unless it is also inlined" in printed


@pytest.mark.parametrize("how", [[], ["--fast"]])
def test_overloads_have_rows_of_their_own_whose_names_come_back(how):
    rows = calls(*how, "-c", cxx(), "Crate::put")
    assert sorted(rows.values()) == [1, 2, 4, 8] and rows["spellings:depot::Crate::put(char const*)"] == 2
    for name, count in rows.items() if not how else ():
        assert calls("-c", cxx(), name) == {name: count}


def test_names_that_differ_only_far_in(tmp_path):
    stem = "f" * 300
    body = "".join(f"void {stem}{n}(void) {{}}" for n in (1, 2)) + f"int main() {{ {stem}1(); {stem}2(); {stem}2(); }}"
    (tmp_path / "long.c").write_text(body)
    run("cc", "-o", tmp_path / "long", tmp_path / "long.c")
    assert calls("-c", tmp_path / "long", "a.out:fff*") == {f"long:{stem}1": 1, f"long:{stem}2": 2}


@pytest.mark.parametrize(
    ("options", "status", "told"),
    [
        (["--overrides"], 1, "--overrides means nothing"),
        (["--callees", "--native"], 1, "--native means nothing"),
        (["--native"], 2, "--native goes with --callees"),
        (["--rows", "5"], 2, "--rows goes with"),
        (["--questions", "rows.txt"], 2, "--questions goes with"),
    ],
)
def test_an_option_that_means_nothing_is_an_error(options, status, told):
    assert told in sonde("latency", *options, "-c", cxx(), "Crate::put", status=status).stderr


def test_a_class_or_a_bare_method_is_waited_for():
    classes = compile_java(PROGRAMS / "latency/names/Shop.java")
    command = f"{jdk(17)}/bin/java -Xmx64m -XX:-UsePerfData -cp {classes} com.example.Shop"
    made = report("-c", command, "com.example.Shop.Till", "getStock")
    assert [row["function"] for row in made["functions"]] == ["com.example.Shop$Till.<init>"]
    assert (sorted(made["not_called"]), made["not_loaded"]) == (["com.example.Shop$Till.open", "com.example.Shop.getStock"], [])


def test_a_closure_by_phps_own_name():
    script = SCRIPTS / "names.php"
    assert calls("-c", f"php -n {script}", f"{{closure:{script}:20}}") == {"closure-names.php-20": 1}


def test_a_call_that_began_earlier_is_not_never():
    with Process(program("latency/work.cc"), "input") as target:
        target.wait_for("waiting")
        wait_until(lambda: Path(f"/proc/{target.pid}/syscall").read_text().startswith("0 "))
        printed = sonde("latency", "--duration", "1ms", "-p", target.pid, "wait_for_input", "unused").stdout
    assert "1 call still running since before sonde began" in printed
    assert re.findall(r"(\S+) was never called", printed) == ["work:unused"], printed


@pytest.mark.parametrize("how", [[], ["--fast", "--slower-than", "1ns"]])
def test_the_floor_is_under_what_a_call_shows(how):
    (row,) = report(*how, "-c", cxx(), "Crate::operator bool")["functions"]
    assert 0 < row["floor_ns"] <= row["min_ns"]


@pytest.fixture(scope="module", name="market")
def running_market():
    classes = compile_java(PROGRAMS / "latency/names/Shop.java")
    with Process(jdk(17) / "bin/java", "-Xmx64m", "-XX:-UsePerfData", "-cp", classes, "com.example.Shop") as started:
        started.wait_for("ready")
        yield started.pid
    Path(f"/tmp/.java_pid{started.pid}").unlink(missing_ok=True)


def test_java_as_typed(market):
    wanted = {
        "checkout": {".checkout"},
        "Shop#find(int id, List<String> tags)": {".find(int,List)"},
        "Shop::find(String...)": {".find(String[])"},
        "Shop.getStock()": {".getStock"},
        "Shop.since(java.sql.Date)": {".since(java.sql.Date)"},
        "Cart.add": {"$Cart.add"},
        "Shop.create": {"$Companion.create"},
        "com/example/Shop$Cart.remove(Shop.java:9)": {"$Cart.remove"},
        "Shop.Till": {"$Till.<init>", "$Till.open"},
    }
    assert meant(market, *wanted) == {f"com.example.Shop{rest}" for rests in wanted.values() for rest in rests}
    assert "com.example.Shop$Till.open" in meant(market, "com.example")


def manuals_examples(language):
    (row,) = re.findall(rf"^\| {language} \|.*\| (.*) \|$", (ROOT / "docs/latency.md").read_text(), re.M)
    return [name.strip("'") for name in re.findall(r"`(.*?)`", row)]


def test_the_manuals_java_names(market):
    made = report("--duration", "1ms", "-p", market, *manuals_examples("Java"))
    assert made["not_loaded"] == [] and "com.example.Shop.find(int,String)" in made["not_called"]
    assert "never called" not in sonde("latency", "--duration", "1ms", "-p", market, "Shop.main").stdout


@SAMPLE_OR_ALL
def test_the_jdks_names_come_back(most):
    with Jvm() as jvm:
        everything = listed("-n", "java$target:java.*::entry", "-p", jvm.pid)
        for batch in batches(everything, most, 200):
            script = sonde("latency", "--print-script", *(".".join(name) for name in batch)).stdout
            descriptions = {line.rstrip(",") for line in script.splitlines() if re.search(r":entry,?$", line)}
            found = listed("-n", ",".join(descriptions), "-p", jvm.pid)
            # A default method stands for those that override it too, and a method for what it hides.
            assert set(batch) <= found
            assert {function.split("(")[0] for _, function in found} == {function.split("(")[0] for _, function in batch}


@pytest.fixture(scope="module", name="store")
def running_store():
    with Process(*php(), SCRIPTS / "names.php") as started:
        started.wait_for("ready")
        yield started.pid


@pytest.mark.parametrize(
    "wanted",
    [
        {"\\fire": "fire", "Shop->checkout()": "App\\Shop::checkout", "app\\outlet::OPEN": "App\\Shop::open"},
        {"fire": "fire", "helper": "App\\helper", "Kiosk::close": "App\\Shop::close", "dispatch": "Hook::dispatch"},
    ],
)
def test_php_as_typed(store, wanted):
    assert meant(store, *wanted) == set(wanted.values())


@SAMPLE_OR_ALL
def test_phps_names_come_back(store, most):
    everything = listed("-n", "php$target:::entry", "-p", store)
    own = {name for name in everything if "App" in "".join(name) or "fire" in name}
    for batch in [own, *batches(everything, most)]:
        labels = {"::".join(filter(None, name)) for name in batch}
        assert meant(store, *labels) == labels


@SAMPLE_OR_ALL
def test_the_names_of_a_php_application_come_back(most, tmp_path):
    """PHP_CodeSniffer waits once it has loaded its standard, whose classes share their methods' names."""
    (tmp_path / "wait.php").write_text('<?php echo "ready\\n"; fgets(STDIN);')
    with Process(*phpcs_command(DEBIAN), f"--bootstrap={tmp_path}/wait.php") as sniffer:
        sniffer.wait_for("ready")
        everything = listed("-n", "php$target:PHP_CodeSniffer*::entry", "-p", sniffer.pid)
        assert len(everything) > 200
        for batch in batches(everything, most):
            labels = {"::".join(name) for name in batch}
            assert meant(sniffer.pid, *labels) == labels


def test_options_of_other_languages_in_php(store):
    assert "--fast has no effect" in sonde("latency", "--fast", "--duration", "1ms", "-p", store, "fire").stderr
    assert "--overrides means nothing" in sonde("latency", "--overrides", "-p", store, "fire", status=1).stderr


def test_the_manuals_php_and_native_names(store):
    assert report("--duration", "1ms", "-p", store, *manuals_examples("PHP"))["not_loaded"] == []
    names = manuals_examples("native")
    assert report("--duration", "1ms", "-p", store, *names)["not_loaded"] == []
    assert len(calls("-c", cxx(), *manuals_examples(r"C\+\+"))) >= 4
