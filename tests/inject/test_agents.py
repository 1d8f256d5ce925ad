"""What the agents' code may hold."""

import re

import pytest
from support.harness import BUILD, run


@pytest.mark.parametrize("name, makes_calls", [(name, name == "heap") for name in ("php", "zendmm", "timer", "recorder", "heap")])
def test_only_the_heap_agent_has_a_system_call_instruction(name, makes_calls):
    """A filter may come at any time. tests/leaks/test_hosts.py shows that the heap agent heeds one."""
    code = run("objdump", "-d", BUILD / f"agents/agent_{name}.so").stdout
    assert bool(re.search(r"\tsyscall", code)) == makes_calls
