"""sonde learns a PHP's layout, and the names of its built-ins, from the binary alone."""

import re
import shutil
import struct
from pathlib import Path

import pytest
from support.harness import BUILD, PROGRAMS, ROOT, run, sonde
from support.php import DEBIAN, THREAD_SAFE, VERSIONS, php, prefix


def libraries():
    """Those that the build links."""
    return re.findall(r"^SONDE_LIBRARIES:.*=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[0].split(";")


def files_of(version):
    """Every file of that version that holds the engine."""
    program = Path(php(version)[0])
    if version == DEBIAN:
        return [program, *Path("/usr/sbin").glob("php-fpm*"), *Path("/usr/lib/apache2").rglob("libphp*")]
    return [program, prefix(version) / "lib/libphp.so"] if version == THREAD_SAFE else [program]


@pytest.mark.parametrize("version", VERSIONS)
def test_the_derived_layout_equals_the_headers(version, tmp_path):
    headers = max((prefix(version) / "include/php").rglob("main/php.h")).parents[1]
    includes = [f"-I{headers / folder}" for folder in ("", "main", "TSRM", "Zend")]
    flags = ("-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/src", *includes, "-o", tmp_path / "layout")
    core = ("-x", "none", BUILD / "libsonde_core.a", "-pthread", *libraries(), "-lm")
    run("gcc", *flags, "-x", "c", PROGRAMS / "php/layout.c.in", *core)
    files = files_of(version)
    assert run(tmp_path / "layout", *files).stdout == "checked\n" * len(files)


def symbols(*command):
    rows = (line.split() for line in run("nm", "--defined-only", *command).stdout.splitlines())
    return {name: int(address, 16) for address, _, name in rows}


def test_functions_that_disagree_are_refused(tmp_path):
    copy = Path(shutil.copy(php()[0], tmp_path / "php"))
    code = bytearray(copy.read_bytes())
    start = symbols("-D", copy)["zend_is_executing"]  # in this file, also its offset
    at = code.index(struct.pack("<I", 488), start, start + 32)
    code[at : at + 4] = struct.pack("<I", 496)
    copy.write_bytes(code)
    said = sonde("-qn", "php$target::md5:entry {}", "-c", f"{copy} -n -v", status=1).stderr
    assert "unknown layout" in said and "current_execute_data" in said


def copy_of(version, folder):
    """The program, and a place for a copy from which it finds its libraries."""
    (folder / "bin").mkdir()
    (folder / "lib").symlink_to(prefix(version) / "lib")
    return prefix(version) / "bin/php", folder / "bin/php"


def test_a_later_version_with_the_same_code_is_traced(tmp_path):
    original, copy = copy_of("8.5", tmp_path)
    copy.write_bytes(original.read_bytes().replace(b"API20250925,", b"API20990101,"))
    copy.chmod(0o755)
    command = f"{copy} -n -r 'function f() {{ md5(1); }} f(); f();'"
    assert sonde("-qn", "php$target::f:entry { @ = count(); }", "-c", command).stdout.split() == ["2"]


def listed(program):
    rows = sonde("-ln", "pid$target:a.out:zif_*:entry", "-c", f"{program} -n -v").stdout.splitlines()
    return {word for row in rows for word in row.split() if word.startswith("zif_")}


@pytest.mark.parametrize("version", ["7.4", "8.5"])
def test_stripping_loses_no_built_in(version, tmp_path):
    original, copy = copy_of(version, tmp_path)
    run("strip", original, "-o", copy)
    real = {name: address for name, address in symbols(original).items() if name.startswith("zif_")}
    built_ins = run(*php(version), "-r", "echo join(' ', get_defined_functions()['internal']);").stdout
    wanted = {f"zif_{name}" for name in built_ins.split()} & real.keys()
    assert len(wanted) > 800
    assert len(wanted - listed(copy)) < 10  # a few aliases come before the real name


def test_built_ins_of_a_stripped_php_are_traced_by_name():
    command = f"{php()[0]} -n -r 'for ($i = 0; $i < 7; $i++) {{ md5($i); usleep(1); }} crc32($i);'"
    counts = sonde("-qn", "pid$target:php:zif_*:entry { @[probefunc] = count(); }", "-c", command)
    assert counts.stdout.split() == ["zif_crc32", "1", "zif_md5", "7", "zif_usleep", "7"]
