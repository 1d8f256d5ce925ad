"""Programs that we did not write give the same results under each way of tracing as they do alone."""

import pytest
from support.comparison import SHARDS, compare
from support.jobs import GIT, GOFMT, PHPCS, cpython_suite
from support.servers import DOKUWIKI, NGINX, NODE, POSTGRES, REDIS

# Attaches by -p and runs by -c: in CI, and in each shard of the long form.
PLANS = [
    (REDIS, (10, 2), (130, 10)),
    (NGINX, (10, 1), (110, 10)),
    (NODE, (2, 0), (20, 3)),
    (POSTGRES, (4, 0), (55, 3)),
    (DOKUWIKI, (5, 0), (45, 4)),
    (GIT, (3, 1), (30, 3)),
    (GOFMT, (3, 0), (20, 3)),
    (PHPCS, (2, 1), (15, 3)),
    (cpython_suite(0, 60), (2, 0), (0, 3)),
]
each_plan = pytest.mark.parametrize("workload, quick, long", PLANS, ids=[plan[0].name for plan in PLANS])
each_shard = pytest.mark.parametrize("shard", SHARDS)


@each_plan
def test_a_few_attaches(workload, quick, long, record_property):
    compare(workload, record_property, *quick)


@pytest.mark.long
@pytest.mark.timeout(1800)
@each_plan
@each_shard
def test_many_attaches(workload, quick, long, shard, record_property):
    compare(workload, record_property, *long, shard)


@pytest.mark.long
@pytest.mark.timeout(1800)
@each_shard
def test_all_of_the_cpython_suite(shard, record_property):
    compare(cpython_suite(SHARDS.index(shard), len(SHARDS)), record_property, 55, 0, shard)
