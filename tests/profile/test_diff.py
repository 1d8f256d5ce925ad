"""sonde diff on saved stacks."""

import gzip
import json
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
