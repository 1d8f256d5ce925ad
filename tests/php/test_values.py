"""args[], receiver, retval and exception in PHP's probes, and in latency's options."""

import json
import random
import shlex
from collections import Counter

import pytest
from support.harness import sonde
from support.php import DEBIAN, OPCACHE, SCRIPTS, VERSIONS, jit, php

PATHS = r"""
php$target:App\Customer:order:entry
{
    printf("%s %s %s %s %s %s\n", receiver, receiver->name, receiver->friend->name, receiver->secret,
        receiver->added, receiver->friend->friend);
    printf("%s %s %d %d %s %s %d [%s]\n", args[0], args[0]["sku"], args[0][7][2], args[0]["7"][0],
        args[0]["größe"], args[0]["none"], args[1] + args[2], args[5]["#type"]);
}
php$target:App\Customer:order:return { printf("%s %.2f\n", retval["total"], retval["total"]); }
php$target:App\Customer:refuse:unwind, php$target::App\quit:unwind
{
    printf("%s [%s] %d\n", exception, exception->message, exception->code);
}
"""


def command(version=DEBIAN, *settings, script=None):
    words = [*php(version, *settings), SCRIPTS / "paths.php", *([script] if script else [])]
    return shlex.join(map(str, words))


def run_php(tmp_path, version, code, clauses):
    (tmp_path / "code.php").write_text(f"<?php namespace App; {code}")
    return sonde("-qn", clauses, "-c", command(version, script=tmp_path / "code.php"))


@pytest.mark.parametrize("version", VERSIONS)
def test_paths_lead_through_objects_and_arrays(version):
    result = sonde("-qn", PATHS, "-c", command(version, *OPCACHE))
    assert result.stderr == ""
    assert result.stdout.strip().splitlines() == [
        "App\\Customer Ada Bob inherited later null",
        "array(4) a-1 30 10 1 null 45 []",
        "4.5 4.50",
        "DomainException [no 5] 5",
        "DomainException [no 10] 10",
        "exit [] 0",
    ]


def test_what_is_not_there_is_a_fault_and_runs_no_code():
    paths = ["receiver->nmae", "receiver->shared", "receiver->unset", "args[0][7][3]", "args[0][7][-1]"]
    paths += ['args[0]["skew"]', "args[1]->x", "args[9]", "receiver->friend->friend->name"]
    clauses = "".join(f"php$target:App\\Customer:order:entry {{ trace({path}); }}" for path in paths)
    result = sonde("-qn", clauses + "php$target::refuse:entry { trace(receiver); }", "-c", command())
    assert result.stdout.strip() == ""
    assert all(f"no such value ({path})" in result.stderr for path in [*paths[:-1], "receiver"])
    assert f"null on the way ({paths[-1]})" in result.stderr
    assert "App\\Customer stores no property nmae; it has name, friend, unset, secret, added\n" in result.stderr


def test_a_probe_without_values_says_so():
    said = sonde("-qn", "php$target:::request-startup { trace(args[0]); }", "-c", command(), status=None)
    assert said.returncode != 0 and "has no args[0]" in said.stderr


@pytest.mark.parametrize("mode", ["tracing", "function"])
def test_sums_equal_the_scripts_own_under_the_jit(mode, tmp_path):
    (tmp_path / "code.php").write_text("""<?php namespace App;
        function weigh(int $count, array $row) { return $count * $row['unit'] + 1; }
        for ($i = 0, $sum = 0; $i < 5000; $i++) $sum += $i + weigh($i, ['unit' => $i % 7]);
        fwrite(STDERR, $sum);""")
    clauses = "php$target::App\\weigh:entry { @ = sum(args[0]); } php$target::App\\weigh:return { @ = sum(retval); }"
    result = sonde("-qn", clauses, "-c", command(DEBIAN, *jit(mode), script=tmp_path / "code.php"))
    assert int(result.stdout) == int(result.stderr.split("sonde:")[0])


@pytest.mark.parametrize("version", VERSIONS)
def test_elements_equal_those_that_php_finds(version, tmp_path):
    keys = ["0", "3", "-2", "64", '"3"', '"03"', '""', '"Ez"', '"FY"', '"ünïcödé-and-long"']
    code = f"""mt_srand(15); $keys = [{", ".join(keys)}];
        for ($round = 0; $round < 300; $round++) {{
            $array = mt_rand(0, 1) ? range(0, mt_rand(0, 70)) : [];
            for ($i = mt_rand(0, 1) * mt_rand(0, 40); $i > 0; $i--)
                $array[mt_rand(0, 1) ? $keys[array_rand($keys)] : "k$i"] = mt_rand();
            for ($i = mt_rand(0, 3); $i > 0; $i--) unset($array[$keys[array_rand($keys)]]);
            show($array);
            foreach ($keys as $key) fwrite(STDERR, ($array[$key] ?? '-') . ' ');
        }}"""
    reads = (f'printf("%s ", args[0][{key}]["#type"] == "" ? "-" : args[0][{key}]);' for key in keys)
    result = run_php(tmp_path, version, code, f"php$target::App\\show:entry {{ {''.join(reads)} }}")
    assert result.stdout.split() == result.stderr.split() and len(result.stdout.split()) == 3000


def test_floats_read_as_echo_prints_them(tmp_path):
    chance = random.Random(15)
    floats = ["0.0", "-0.0", "INF", "-INF", "NAN", "1e14", "1e13", "0.0001", "0.00001", "5e-324", "0.1 + 0.2"]
    floats += ["PHP_FLOAT_MAX", "99999999999999.9", "100.0"]
    floats += [repr(chance.uniform(-9, 9) * 10 ** chance.randint(-20, 20)) for _ in range(200)]
    code = f"foreach ([{', '.join(floats)}] as $real) fwrite(STDERR, show($real) . ' ');"
    result = run_php(tmp_path, DEBIAN, code, 'php$target::App\\show:return { printf("%s ", retval); }')
    assert result.stdout.split() == result.stderr.split() and len(result.stdout.split()) == len(floats)


@pytest.mark.parametrize("version", ["7.4", pytest.param("8.0", marks=pytest.mark.long)])
def test_an_array_that_is_being_sorted_can_be_searched(version, tmp_path):
    code = """class Name { public $all; function __toString() { show($this); return 'n'; } }
        $name = new Name; $name->all = ['a' => $name, 'b' => 'x', 'c' => $name, 'd' => 'y'];
        asort($name->all, SORT_STRING); fwrite(STDERR, 'sorted');"""
    reads = "".join(f'@ = sum(args[0]->all["{key}"]["#type"] == "int");' for key in "efghijkl")
    result = run_php(tmp_path, version, code, f"php$target::App\\show:entry {{ {reads} }}")
    assert (result.stdout.split(), result.stderr) == (["0"], "sorted")


def test_enums_hooks_and_lazy_objects(tmp_path):
    code = """enum Size { case Small; }
        class Box { public $size = Size::Small; public $area { get { echo "ran the hook"; } } }
        show(new Box);
        show((new \\ReflectionClass(Box::class))->newLazyGhost(function () { echo "woke"; }));"""
    reads = 'printf("[%s] [%s]\\n", args[0]->area["#type"], args[0]->size["#type"] == "" ? "" : args[0]->size);'
    result = run_php(tmp_path, "8.5", code, f"php$target::App\\show:entry {{ {reads} }}")
    assert result.stdout.strip().splitlines() == ["[] [Small]", "[] []"]


def test_latency_groups_filters_and_lists_by_values():
    def latency(*options):
        output = sonde("latency", "--json", *options, "-c", command()).stdout
        *calls, summary = map(json.loads, output.splitlines())
        return calls, {row.get("key"): row["calls"] for row in summary["functions"]}

    assert latency("--by", "args[0]", "App\\show")[1] == Counter(odd=4, even=4)
    options = ("--if", "args[0] > 5", "--show", "exception->message", "--by", "exception")
    (call,), rows = latency(*options, "App\\Customer::refuse")
    assert call["values"] == {"exception->message": "no 10"} and rows == {"DomainException": 1}
