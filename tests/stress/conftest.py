"""Ends a run with the attaches that made no difference (support/comparison.py), by program and way."""

from collections import defaultdict

# A sonde that is killed prints no report, so it can't say whether it saw events.
HEADINGS = ("ATTACHES", "KILLED", "SAW EVENTS")


def pytest_terminal_summary(terminalreporter):
    rows = defaultdict(list)
    for report in terminalreporter.stats.get("passed", ()):
        for program, way, *counts in (value for key, value in report.user_properties if key == "attaches"):
            for names in ((program, way), (program, "~all"), ("~all", way), ("~all", "~all")):
                rows[names].append(counts)

    def show(program, way, columns):
        terminalreporter.line(f"{program:28}{way:28}" + "".join(f"{column:>12}" for column in columns))

    if rows:
        terminalreporter.section("attaches with no difference")
        show("PROGRAM", "WAY", HEADINGS)
    for names in sorted(rows):  # the tilde sorts totals last
        show(*(name.lstrip("~") for name in names), map(sum, zip(*rows[names])))
