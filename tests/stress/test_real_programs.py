"""Programs that we did not write give the same results under each way of tracing as they do alone."""

import pytest
from support.comparison import SHARDS, compare
from support.servers import REDIS

# Attaches by -p and runs by -c: in CI, and in each shard of the long form.
PLANS = [
    (REDIS, (10, 2), (80, 10)),
]
each_plan = pytest.mark.parametrize("workload, quick, long", PLANS, ids=[plan[0].name for plan in PLANS])


@each_plan
def test_a_few_attaches(workload, quick, long, record_property):
    compare(workload, record_property, *quick)


@pytest.mark.long
@pytest.mark.timeout(1800)
@each_plan
@pytest.mark.parametrize("shard", SHARDS)
def test_many_attaches(workload, quick, long, shard, record_property):
    compare(workload, record_property, *long, shard)
