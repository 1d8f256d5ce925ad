"""--by, --show and --if on native functions, and the folding of paths and SQL."""

import json
import random
import re
from collections import Counter

import pytest
from support.harness import program, sonde

CUSTOMERS = ["ann", "bob", r"\x1b[2J"]
CALLS = [(None if i % 10 == 9 else CUSTOMERS[i % 3], i, -1 if i % 10 == 9 else i % 3 + 1 - i % 2) for i in range(600)]


def place(*options, **rest):
    return sonde("latency", "-c", program("latency/orders.c", "-g"), *options, "place", **rest)


def rows(result):
    summary = json.loads(result.stdout.splitlines()[-1])
    assert not any(row["running"] for row in summary["functions"])
    return {row["key"]: row["calls"] for row in summary["functions"]}


def test_by_a_member_counts_the_calls_that_have_none():
    result = place("--json", "--by", "args[0]->customer")
    assert rows(result) == Counter(customer or "?" for customer, _, _ in CALLS)
    assert "60 values could not be read: invalid address" in result.stderr


def test_arguments_and_the_result_in_one_expression():
    result = place("--json", "--if", "arg1 >= 100", "--if", "retval > args[1] % 2", "--by", "arg1 % 2, retval")
    assert rows(result) == Counter(f"{i % 2}, {got}" for _, i, got in CALLS if i >= 100 and got > i % 2)


def test_values_past_the_limit_share_a_row():
    assert rows(place("--json", "--by", "args[1]", "--rows", "3")) == {"0": 1, "1": 1, "2": 1, "(other)": 597}


def test_show_lists_each_call():
    printed = place("--if", "args[1] < 3", "--show", 'args[0]->customer, strjoin("a,", "b"), retval').stdout
    shown = re.findall(r'args\[0\]->customer=(\S+)  strjoin\("a,", "b"\)=a,b  retval=(\d)\n', printed)
    assert shown == [(customer, str(got)) for customer, _, got in CALLS[:3]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--by", "args[0]->custmer"], "did you mean customer"),
        (["--by", "arg0,"], "--by needs an expression"),
        (["--by", "arg0", "--rows", "0"], "--rows must be from 1"),
        (["--requests"], "no function or other question"),
    ],
)
def test_mistakes(options, message):
    result = place(*options, status=None)
    assert result.returncode != 0 and message in result.stderr


def folded(function, texts):
    calls = "".join(f'printf("%s\\n", {function}({json.dumps(text)}));' for text in texts)
    return sonde("-qn", f"BEGIN {{ {calls} exit(0); }}").stdout.splitlines()[: len(texts)]


def test_ids_in_paths_are_folded():
    cases = {
        "/users/42/orders/7": "/users/{n}/orders/{n}",
        "/f/123e4567-e89b-12d3-a456-426614174000/": "/f/{n}/",
        "/v2/add/deadbeef/a1/2024.html": "/v2/add/deadbeef/a1/2024.html",
        "10.0.0.1:80/9?page=/3": "10.0.0.1:80/{n}?page=/3",
        "": "",
        "/1" * 100: ("/{n}" * 100)[:256],
    }
    assert folded("foldpath", list(cases)) == list(cases.values())


def test_a_url_is_folded_to_its_host_and_path():
    cases = {
        "https://me:secret@api.example:8443/users/42?token=a/1#top": "api.example:8443/users/{n}",
        "http://10.0.0.1/to/a@b/http://c": "10.0.0.1/to/a@b/http://c",
        "example.org?next=http://a@b": "example.org",
        "unix:///run/cache.socket": "/run/cache.socket",
        "": "",
    }
    assert folded("foldurl", list(cases)) == list(cases.values())


def test_literals_in_sql_are_folded():
    generator = random.Random(14)
    literals = ["0", "3.14", "0x1F", "1e5", "''", "'it''s 5'", r"'a\'b'", "'(1, 2)'", "?"]
    shape = 'select t1.a_2, "col 3" from `t\'4` where x = {} and y in ({}) and z > $1 limit {}, {}'
    cases = []
    for _ in range(20):
        first, second, third, *listed = generator.choices(literals, k=generator.randrange(5, 12))
        text = shape.format(first, ", ".join(listed), second, third)
        cases.append(" " + text.replace(" and ", generator.choice([" and ", "\n\tand  "])))
    assert set(folded("foldsql", cases)) == {shape.format("?", "?, ...", "?", "?")}


def test_keys_with_no_slow_call_are_summed_in_a_line():
    printed = place("--by", "args[1]", "--slower-than", "60s").stdout
    assert re.fullmatch(r"\s*CALLS.*\n +600 in other rows took less than --slower-than\n", printed)
