import distributed
import joblib
import pytest

from tercet.cli.cluster import use_scheduler
from tercet.errors import TercetError


def test_jobs_run_on_the_schedulers_workers():
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **loopback) as cluster:
        where = joblib.delayed(lambda: distributed.get_worker().address)
        with use_scheduler(cluster.scheduler_address):
            assert joblib.Parallel(n_jobs=-1)([where()]) == [cluster.workers[0].address]


def test_a_malformed_address_is_named():
    with pytest.raises(TercetError, match="scheduler at nonsense://"), use_scheduler("nonsense://"):
        pass
