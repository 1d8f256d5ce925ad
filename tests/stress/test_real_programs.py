"""Programs that we did not write give the same results under each way of tracing as they do alone."""

import pytest
from support.comparison import compare
from support.jobs import BLOCKED_CALLS, GIT, GOFMT, PHPCS, PHPCS_7_4, PHPCS_FUNCTIONS, PHPCS_TRACES, cpython_suite
from support.servers import DOKUWIKI, DOKUWIKI_JIT, NGINX, NODE, POSTGRES, REDIS
from support.workload import started

# Attaches by -p and runs by -c: in CI, if any, and in each shard of the long form; and how many shards.
# The programs in which an attach costs least get the most.
PLANS = [
    (REDIS, (10, 2), (130, 10), 4),
    (NGINX, (10, 1), (110, 10), 3),
    (NODE, (2, 0), (20, 3), 1),
    (POSTGRES, (4, 0), (55, 3), 3),
    (DOKUWIKI, (5, 0), (45, 4), 6),
    (DOKUWIKI_JIT, (3, 0), (25, 2), 2),
    (BLOCKED_CALLS, (4, 0), (60, 3), 2),
    (GIT, (3, 1), (30, 3), 4),
    (GOFMT, (3, 0), (20, 3), 1),
    (PHPCS, (2, 1), (15, 3), 3),
    (PHPCS_7_4, None, (10, 2), 1),
    (PHPCS_TRACES, None, (10, 2), 1),
    (PHPCS_FUNCTIONS, None, (10, 2), 1),
    (cpython_suite(0, 60), (2, 0), (0, 3), 1),
]
CPYTHON_SHARDS = 4


@pytest.mark.parametrize("workload, plan", [pytest.param(*plan[:2], id=plan[0].name) for plan in PLANS if plan[1]])
def test_a_few_attaches(workload, plan, record_property):
    compare(workload, record_property, *plan)


def test_a_worker_whose_first_request_comes_after_kill_9():
    """It runs what the other worker has patched in opcache."""
    with started(DOKUWIKI, ("-Zqn", "php$target:::entry { @ = count(); }")) as run:
        run.wait_until_ready()
        answer = DOKUWIKI.load(run)
        run.process.popen.kill()
        run.process.popen.wait()
        assert [DOKUWIKI.load(run) for _ in range(3)] == [answer] * 3
        assert DOKUWIKI.result(run) == []


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    "workload, plan, shard",
    [
        pytest.param(workload, plan, f"shard{number}", id=f"shard{number}-{workload.name}")
        for workload, _, plan, shards in PLANS
        for number in range(shards)
    ],
)
def test_many_attaches(workload, plan, shard, record_property):
    compare(workload, record_property, *plan, shard)


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("number", range(CPYTHON_SHARDS))
def test_all_of_the_cpython_suite(number, record_property):
    compare(cpython_suite(number, CPYTHON_SHARDS), record_property, 55, 0, f"shard{number}")
