"""Makes every .d file under tests a test, and ends the run with a plain count."""

import os

import pytest

# No test asks a server that it did not start.
os.environ.pop("DEBUGINFOD_URLS", None)
pytest.register_assert_rewrite("support")

from support import script_case  # noqa: E402


class ScriptFile(pytest.File):
    def collect(self):
        yield ScriptItem.from_parent(self, name=self.path.stem)


class ScriptItem(pytest.Item):
    def runtest(self):
        script_case.check(self.path)

    def repr_failure(self, excinfo, style=None):
        return f"{self.path}: {excinfo.value}"


def pytest_collect_file(parent, file_path):
    return ScriptFile.from_parent(parent, path=file_path) if file_path.suffix == ".d" else None
