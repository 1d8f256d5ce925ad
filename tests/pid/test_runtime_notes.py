"""The USDT probes of runtimes that need more than a uprobe."""

import pytest
from support.harness import sonde, tracing
from support.jvm import DEBIAN_RELEASE, MODEST, Jvm, jdk

PYTHON = "/usr/bin/python3 -I -S -c 'def step():\n  pass\nfor _ in range(25): step()'"
MONITORS = 'hotspot$target:::monitor-notifyAll { @ = count(); }'


@pytest.mark.parametrize("probes", [["function-entry"], ["function-return"], ["function-entry", "line"]], ids="+".join)
def test_pythons_probes_fire(probes):
    clause = r'python$target:::%s /copyinstr(arg1) == "step"/ { @[probename] = count(); }'
    result = sonde("-qn", "".join(clause % probe for probe in probes), "-c", PYTHON)
    words = result.stdout.split()
    assert (dict(zip(words[::2], words[1::2])), result.stderr) == (dict.fromkeys(probes, "25"), "")


def test_a_running_jvm_is_told_which_options_it_lacks():
    script = "hotspot$target:::monitor-wait, hotspot$target:::method-entry, hotspot$target:::object-alloc {}"
    with Jvm(DEBIAN_RELEASE) as jvm, tracing(script, "-p", jvm.pid) as tracer:
        notices = tracer.interrupt().stderr
    for kind in "Monitor", "Method", "Alloc":
        assert notices.count(f"will never fire in process {jvm.pid}: start it with -XX:+DTrace{kind}Probes") == 1


@pytest.mark.parametrize("option", ["-XX:+DTraceMonitorProbes", ""])
def test_a_new_jvm_fires_them_or_is_told(option):
    result = sonde("-qn", MONITORS, "-c", f"{jdk(DEBIAN_RELEASE)}/bin/java {' '.join(MODEST)} {option} -version")
    assert bool(result.stdout.strip()) == bool(option) == ("never fire" not in result.stderr)
