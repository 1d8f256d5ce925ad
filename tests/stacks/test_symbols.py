"""Functions that share a name or lack a size, and every form that debug information comes in."""

import os
import re
import shutil

import pytest
from support.harness import PROGRAMS, run, sonde

INLINED = PROGRAMS / "stacks/inlined.c"


def leaked(path, *options):
    result = sonde("leaks", "--folded", *options, "-c", path)
    return result.stdout, result.stderr


def test_each_function_has_its_own_name(tmp_path):
    for name, flags in ("first", ()), ("second", ("-DSECOND", "-fno-optimize-sibling-calls")):
        shutil.copy(PROGRAMS / "stacks/namesakes.cc", tmp_path / f"{name}.cc")
        run("g++", "-O1", "-c", *flags, f"{name}.cc", cwd=tmp_path)
    run("g++", "first.o", "second.o", "-o", "namesakes", cwd=tmp_path)
    found = dict(re.findall(r";main;(.*) (\d)$", leaked(tmp_path / "namesakes")[0], re.M))
    names = ["helper@first.cc", "second;helper@second.cc", "shop::add(int)", "shop::add(double)", "shop::only", "typed", "bare"]
    assert found == {name: str(size) for size, name in enumerate(names, 1)}
    script = r'pid$target::helper@second.cc:entry { printf("%d\n", (int)arg0); }'
    assert sonde("-qn", script, "-c", tmp_path / "namesakes").stdout.split() == ["2"]


def build(folder, compiler, *flags):
    run(compiler, "-O2", "-g", *flags, INLINED, "-o", "program", cwd=folder)
    return folder / "program"


def separate(path):
    run("objcopy", "--only-keep-debug", path, f"{path}.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={path}.debug", path)


def compress(how):
    return lambda path: run("objcopy", f"--compress-debug-sections={how}", path)


def share(*flags):
    def rewrite(path):
        shutil.copy(path, f"{path}2")
        run("dwz", *flags, "-m", f"{path}.shared", path, f"{path}2")

    return rewrite


FORMS = {
    **{how: ("gcc", (), compress(how)) for how in ("zlib", "zlib-gnu", "zstd")},
    "dwz": ("gcc", (), share()),
    "split": ("gcc", ("-gsplit-dwarf",), None),
    "split 4": ("gcc", ("-gsplit-dwarf", "-gdwarf-4"), None),
    "split by clang": ("clang", ("-gsplit-dwarf",), None),
}


@pytest.mark.parametrize("form", FORMS)
def test_inlined_frames_from_every_form_of_dwarf(form, tmp_path):
    compiler, flags, rewrite = FORMS[form]
    path = build(tmp_path, compiler, *flags)
    if rewrite:
        rewrite(path)
    assert "main;outer;middle;inner 1234" in leaked(path)[0]


def test_dwarf_5s_way_of_sharing_gives_no_wrong_frame(tmp_path):
    path = build(tmp_path, "gcc")
    share("-5")(path)
    stacks, notices = leaked(path)
    assert "main;outer;middle 1234" in stacks and "can't read .debug_sup" in notices


def test_a_split_file_that_is_a_pipe_is_left_alone(tmp_path):
    path = build(tmp_path, "gcc", "-gsplit-dwarf")
    (split,) = tmp_path.glob("*.dwo")
    split.unlink()
    os.mkfifo(split)
    stacks, notices = leaked(path)
    assert "main;outer;middle 1234" in stacks and f"lacks inlined frames, as there is no file {split.name}" in notices


@pytest.mark.parametrize(
    "compiler, rewrite", [("gcc", None), ("clang", compress("zlib")), ("gcc", compress("zstd")), ("gcc", separate)], ids=["plain", "zlib", "zstd", "separate"]
)
def test_debug_frame_serves_where_there_is_no_eh_frame(compiler, rewrite, tmp_path):
    path = build(tmp_path, compiler, "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    if rewrite:
        rewrite(path)
    stack = sonde("-qn", "pid$target::malloc:entry /arg0 == 1234/ { ustack(); }", "-c", path).stdout
    assert re.findall(r"program`(\w+)", stack) == ["middle", "outer", "main", "_start"]
    assert "main;outer;middle;inner 1234" in leaked(path)[0]


@pytest.mark.parametrize("how", ["zlib", "zstd"])
def test_a_section_that_unpacks_without_end_is_refused(how, tmp_path):
    path = build(tmp_path, "gcc")
    compress(how)(path)
    offset = int(re.findall(r"\.debug_info +PROGBITS +\w+ (\w+)", run("readelf", "-SW", path).stdout)[0], 16)
    with path.open("r+b") as file:
        file.seek(offset + 8)
        file.write((1 << 40).to_bytes(8, "little"))
    stacks, notices = leaked(path)
    assert "main;outer;middle 1234" in stacks and "unpacks to over 32 times its size" in notices
