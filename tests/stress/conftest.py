"""Ends a run with the attaches that made no difference (support/comparison.py), by program and way."""

from collections import Counter


def pytest_terminal_summary(terminalreporter):
    attaches, saw_events = Counter(), Counter()
    for report in terminalreporter.stats.get("passed", ()):
        for program, way, count, saw in (value for key, value in report.user_properties if key == "attaches"):
            for row in ((program, way), (program, "~all"), ("~all", way), ("~all", "~all")):
                attaches[row] += count
                saw_events[row] += saw
    if attaches:
        terminalreporter.section("attaches with no difference")
        terminalreporter.line(f"{'PROGRAM':28}{'WAY':28}ATTACHES  SAW EVENTS")
    for row in sorted(attaches):
        program, way = (name.lstrip("~") for name in row)  # the tilde sorts totals last
        terminalreporter.line(f"{program:28}{way:28}{attaches[row]:8}{saw_events[row]:12}")
