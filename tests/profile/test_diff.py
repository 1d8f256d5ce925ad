"""sonde diff on saved stacks."""

import gzip
import json
import re
from pathlib import Path

import pytest
from support.harness import SONDE, run, sonde

BEFORE = "main;parse (a.c:10) 50\nmain;render;escape 30\nmain;gone 20\n"
AFTER = "main;parse (a.c:14) 50\nmain;render;escape 130\nmain;render;render;fresh 20\n"


@pytest.fixture(name="diff")
def diff_of_contents(tmp_path):
    def diff(before, after, *arguments, status=0):
        for name, contents in ("a", before), ("b", after):
            (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return sonde("diff", "a", "b", *arguments, status=status, cwd=tmp_path)

    return diff


def changes(result):
    rows = [line.split(None, 7) for line in result.stdout.splitlines()[3:]]
    return [(row[7], row[0], row[1]) for row in rows]


def test_ranks_functions_by_change(diff):
    result = diff(BEFORE, AFTER)
    assert result.stdout.startswith("100 before, 200 after: +100 (+100.0%)\n")
    assert changes(result) == [
        ("escape", "+100", "+100"),
        ("fresh", "+20", "+20"),
        ("gone", "-20", "-20"),
        ("render", "0", "+120"),
        ("main", "0", "+100"),
    ]


def test_lines_and_normalizing(diff):
    assert ("parse (a.c:14)", "+50", "+50") in changes(diff(BEFORE, AFTER, "--lines"))
    assert ("parse", "-50", "-50") in changes(diff(BEFORE, AFTER, "--normalize"))


def report(unit, weight, **more):
    frames = [{"function": "grow\x1b\u00e9", "file": "a.c", "line": 3}, {"function": None, "module": "app"}]
    return json.dumps({"other": [{"x": -1.5e3}], "stacks": [{unit: weight, "frames": frames}], **more})


def test_json_in_bytes(diff):
    result = diff(report("bytes", 1024), report("bytes", 1) + "\n" + report("bytes", 4096))
    assert "1.00 KiB before, 4.00 KiB after: +3.00 KiB" in result.stdout
    assert "grow\\x1b\u00e9\n" in result.stdout and "[app]\n" in result.stdout


def test_sampling_rates_are_evened_out(diff):
    result = diff(report("samples", 100, period_ns=10), report("samples", 1000, period_ns=1))
    assert "No function has changed" in result.stdout and "scaled" in result.stderr


@pytest.mark.parametrize(
    "contents, message",
    [
        ("main;f 1\nCPU profile\n", "cannot compare b: line 2 is not a folded stack"),
        ("f 99999999999999999999999\n", "too large"),
        ('{"stacks": [{"bytes": 1', "damaged at byte"),
        ('{"calls": 1}', 'has no "stacks"'),
        (gzip.compress(b"x" * 1000, mtime=0)[:-9], "cut short"),
        (gzip.compress(b"text", mtime=0), "not a pprof profile"),
        ("<!DOCTYPE html>", "page for a browser"),
        (report("bytes", 1), "a counts samples, but b counts bytes"),
    ],
)
def test_bad_files(diff, contents, message):
    assert message in diff(report("samples", 1), contents, status=1).stderr


def test_takes_two_files():
    assert "two files" in sonde("diff", "one", status=2).stderr


@pytest.mark.parametrize("name", ["profile.json", "profile.folded", "profile.pprof", "leaks.json"])
def test_what_the_first_release_saved(diff, name):
    """That release wrote the files, and its own diff gave the tables beside them."""
    saved = Path(__file__).parent / "release-0.1.0" / name
    assert diff("", saved.read_bytes(), "--lines").stdout == Path(f"{saved}.diff").read_text()


@pytest.mark.parametrize(
    "written, shown",
    [
        (b"caf\xe9", r"caf\xe9"),
        (rb"class@anonymous\u0000a.php", r"class@anonymous\x00a.php"),
        (b"raw\ttab\nline", r"raw\x09tab\x0aline"),
        (rb"\ud83d\ude00", "\U0001f600"),
        (rb"half\udce9\ud83d", r"half\udce9\ud83d"),
        (rb"App\Model\\\"NaN\\", 'App\\Model\\"NaN\\'),
    ],
)
def test_any_name_in_json(diff, written, shown):
    contents = b'{"stacks": [{"samples": 3, "frames": [{"function": "%s"}]}], "last": NaN}' % written
    assert changes(diff("", contents)) == [(shown, "+3", "+3")]


def test_any_number_in_json(diff):
    frames = [{"function": "f", "address": 2**64 - 1, "line": 2**70}]
    stacks = [{"samples": 2**53 - 1, "frames": frames, "rate": float("-inf")}]
    result = diff("", json.dumps({"total": 2**64 - 1, "stacks": stacks}, indent=1))
    assert changes(result) == [("f", f"+{2**53 - 1}", f"+{2**53 - 1}")]
    assert "too large" in diff("", report("bytes", 2**64 - 1), status=1).stderr


def test_large_json_needs_little_more_room_than_its_text(tmp_path):
    frames = [{"function": f"f{depth}", "file": "a.c", "line": depth} for depth in range(20)]
    path = tmp_path / "large.json"
    path.write_text(json.dumps({"stacks": [{"samples": 1, "frames": frames}] * 20_000}))
    result = run("prlimit", f"--data={6 * path.stat().st_size}", SONDE, "diff", "/dev/null", path)
    assert result.stdout.startswith("0 samples before, 20000 after")


def field(number, *parts):
    contents = b"".join(parts)
    return bytes([number << 3 | 2, len(contents)]) + contents


def test_pprof_of_another_program(diff):
    """Its parts are out of order, with unpacked numbers, a label, and a name that is no text."""
    sample = field(2, b"\x08\x07\x10\x05", field(3, b"\x08\x01"))
    location = field(4, b"\x08\x07\x18\x40", field(4, b"\x08\x09"))
    strings = (field(6, string) for string in (b"", b"samples", b"a\0\xff"))
    profile = b"".join([sample, location, field(5, b"\x08\x09\x10\x02"), *strings, field(1, b"\x08\x01")])
    assert changes(diff("", profile)) == [(r"a\x00\xff", "+5", "+5")]
    assert "damaged" in diff("", profile.replace(location, b""), status=1).stderr


@pytest.mark.long
def test_pprof_that_decodes_to_too_much(diff):
    profile = gzip.compress(field(1) + field(2) * 30_000_000, 1)
    assert "more than 2 GiB" in diff("", profile, status=1).stderr


PLAIN = "main;parse 20\nmain;emit 30\n"
FOLDED_FORMS = {
    "comments": "# interval: 100\n#rate: 5\n\n" + PLAIN + "  \n# end",
    "fractions": "main;parse 19.25\nmain;emit 3e+01\nmain;parse .75\n",
    "spaces": "  main;parse \t20 \nmain;emit   30\t\n",
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "async-profiler": "main_[0];parse_[j] 15\nmain_[1];parse_[i] 5\nmain_[j];emit_[j] 30\n",
    "py-spy": "main (a.py:3);parse (b c.py:10) 20\nmain (a.py:4);emit (a.py:9) 30\n",
    "offsets": "main+12;parse+7 15\nmain+12;parse+90 5\nmain+40;emit+0 30\n",
    "bpftrace": "Attaching 1 probe...\n\n@[\n    parse+7\n    main+12\n]: 20\n@cpu[\n    emit+1\n, main]: 30\n",
}


@pytest.mark.parametrize("form", FOLDED_FORMS)
def test_folded_stacks_as_others_write_them(diff, form):
    assert diff(BEFORE, FOLDED_FORMS[form]).stdout == diff(BEFORE, PLAIN).stdout


def test_small_fractions_are_kept(diff):
    result = diff("main;f 1\n", "main;f 1.25\n#g;operator+ 0.004\n")
    assert result.stdout.startswith("1 before, 1.254 after: +0.254")
    assert changes(result)[:2] == [("f", "+0.25", "+0.25"), ("operator+", "+0.004", "+0.004")]


def test_json_from_windows(diff):
    pretty = json.dumps(json.loads(report("bytes", 5)), indent=1).replace("\n", "\r\n")
    assert "5 B after" in diff("", pretty.encode("utf-8-sig")).stdout


@pytest.mark.parametrize(
    "contents, message",
    [
        ("main;f 10 20\nmain;g 5 0\n", "two weights"),
        ("main;f 1,200\n", "line 1 is not"),
        (report("bytes", "12"), "has no number of bytes"),
        ("main;f -5\n", "negative"),
        ("@[\n  f+1\n", "middle of a stack"),
        (bytes(8) + b"\3" + bytes(31), "go tool pprof -proto"),
        ("heap profile: 1: 8 [1: 8] @ heapprofile\n", "go tool pprof -proto"),
    ],
)
def test_what_cannot_be_compared_says_why(diff, contents, message):
    assert message in diff("", contents, status=1).stderr


def test_a_file_that_lacks_stacks_is_pointed_out(diff):
    stderr = diff("", report("bytes", 10, bytes=500)).stderr
    assert "a holds no stacks" in stderr and "b: it was saved with --top" in stderr


def number(tag, value):
    encoded = bytearray([tag << 3])
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes(encoded + bytes([value]))


def pprof(types, samples, default="", drop=""):
    """Stacks are outermost first, and the frame "?" has no name."""
    names = sorted({name for stack, _ in samples for name in stack})
    strings = ["", "/lib/libz.so", default, drop, *names, *(word for pair in types for word in pair)]
    at = strings.index
    parts = [field(1, number(1, at(name)), number(2, at(unit))) for name, unit in types]
    for stack, values in samples:
        parts.append(field(2, *(number(1, at(name)) for name in stack[::-1]), *(number(2, v) for v in values)))
    parts.append(field(3, number(1, 1), number(5, 1)))
    for name in names:
        line = b"" if name == "?" else field(4, number(1, at(name)))
        parts.append(field(4, number(1, at(name)), number(2, 1), line))
        parts.append(field(5, number(1, at(name)), number(2, at(name))))
    parts += [field(6, string.encode()) for string in strings]
    return b"".join(parts) + number(7, at(drop)) + number(14, at(default))


HEAP = [("alloc_space", "bytes"), ("inuse_space", "bytes")]
STACKS = [(["main", "f", "malloc", "grow"], [500, 20]), (["main", "?"], [70, 3]), (["main", "g"], [9, 0])]
PPROF_FORMS = {
    "last": (pprof(HEAP, STACKS), "B"),
    "default": (pprof(HEAP, STACKS, default="alloc_space"), "B"),
    "dropped": (pprof(HEAP, STACKS, drop="malloc|calloc"), "B"),
    "members": (gzip.compress(pprof(HEAP, STACKS)[:40]) + gzip.compress(pprof(HEAP, STACKS)[40:]), "B"),
    "milliseconds": (pprof([("samples", "count"), ("wall", "milliseconds")], STACKS), "ms"),
    "nanoseconds": (pprof([("delay", "nanoseconds")], [(["main", "f"], [400])] * 50), "us"),
}


@pytest.mark.parametrize("form", PPROF_FORMS)
def test_pprof_is_read_as_go_reads_it(diff, tmp_path, form):
    profile, unit = PPROF_FORMS[form]
    ours = re.findall(rf"^ *\+([\d.]+) {unit} .*% +(\S+)$", diff("", profile).stdout, re.M)
    top = run("go", "tool", "pprof", "-top", "-symbolize=none", f"-unit={unit}", tmp_path / "b").stdout
    theirs = re.findall(rf"^ *([\d.]+){unit} .*% +(\S+)$", top, re.M)
    assert theirs and {name: float(own) for own, name in ours} == {name: float(own) for own, name in theirs}


def test_sample_types_are_chosen_and_never_mixed(diff):
    held, allocated = PPROF_FORMS["last"][0], PPROF_FORMS["default"][0]
    assert "a counts inuse_space, but b counts alloc_space" in diff(held, allocated, status=1).stderr
    assert diff(held, allocated, "--sample-type", "alloc_space").stdout.startswith("579 B before, 579 B")
    assert "alloc_space, inuse_space" in diff(held, held, "--sample-type", "cpu", status=1).stderr
