"""Every error tag of the front end has a script that provokes it."""

import re
from pathlib import Path

from support.harness import ROOT


def found_in(paths, pattern):
    return {tag for path in paths for tag in re.findall(pattern, path.read_text())}


def test_every_tag_has_a_script():
    tags = found_in((ROOT / "src" / "dlang").glob("*.c"), r'"(D_[A-Z_]+)"')
    tested = found_in((Path(__file__).parent / "errors").glob("*.d"), r"tag: (D_[A-Z_]+)")
    # No provider offers an argument that provokes D_ARGS_TYPE, so a unit test does.
    tested |= found_in([ROOT / "tests" / "unit" / "front_end_test.c"], r'"(D_[A-Z_]+)"')
    assert tags and tags - tested == set()
