"""Java programs give the same results with all of their methods traced, or some, as they do alone."""

from dataclasses import replace
from random import Random

import pytest
from support.comparison import SEED, compare
from support.java_workloads import GENERATED, H2, JAVA_HEAP_WAYS, JAVAC, JAVAC_8, LARGE_JAVAC, TOMCAT, java_workload
from support.jvm import DEBIAN_RELEASE, MODES, RELEASES
from support.ways import script

# Attaches by -p and runs by -c, for each JDK.
PLANS = [(GENERATED, 12, 2), (H2, 6, 1), (TOMCAT, 6, 1), (JAVAC, 6, 0)]


def with_every_method_traced(program, release):
    workload = java_workload(program, release, "tiered")
    return replace(workload, ways=[way for way in workload.ways if way.name == "java all"])


def test_a_few_attaches(record_property):
    compare(with_every_method_traced(H2, DEBIAN_RELEASE), record_property, 1, 1)


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("release", (11, *RELEASES))
def test_javac_traced_from_start_to_end(release, record_property):
    compare(with_every_method_traced(JAVAC, release), record_property, 0, 1)


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("plan", PLANS, ids=lambda plan: plan[0].name)
@pytest.mark.parametrize("release", (11, *RELEASES))
def test_many_attaches(plan, release, record_property):
    """Each program meets each JDK and each mode once, and so do those two. The seed pairs them."""
    modes = Random(SEED).sample(list(MODES), len(MODES))
    mode = modes[(PLANS.index(plan) + (11, *RELEASES).index(release)) % len(modes)]
    compare(java_workload(plan[0], release, mode), record_property, *plan[1:])


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("plan", [(GENERATED, 24, 2), (JAVAC_8, 12, 0)], ids=lambda plan: plan[0].name)
def test_jdk_8(plan, record_property):
    """Debian's H2 and Tomcat need a later one."""
    compare(java_workload(plan[0], 8, "tiered"), record_property, *plan[1:])


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("release", (11, 17, 21))
def test_attaches_that_keep_older_code(release, record_property):
    """With few methods traced, code from before the first attach stays, and the next meets it again."""
    workload = java_workload(H2, release, "tiered")
    few = ("JdbcStatement:execute", "Value:getType", "java.lang.String:length", "SessionLocal:get*")
    ways = [script(f"java {method}", (f"java$target:{H2.hot}:entry", f"java$target:{method}:unwind"), "-Z") for method in few]
    compare(replace(workload, ways=ways), record_property, 12, 0)


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_a_large_source_tree(record_property):
    compare(java_workload(LARGE_JAVAC, Random(SEED).choice(RELEASES), "tiered"), record_property, 6, 0)


@pytest.mark.long
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("release", (11, *RELEASES))
def test_the_heap_is_sampled(release, record_property):
    compare(replace(java_workload(H2, release, "tiered"), ways=JAVA_HEAP_WAYS), record_property, 4, 2)
