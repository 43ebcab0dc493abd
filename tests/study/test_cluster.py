import os
import socket
import sys
import threading
import time
from subprocess import PIPE, Popen

import psutil
import pytest
from distributed import Client, LocalCluster
from support import loans, quick_fit, same_model

from snugfit import SnugfitError

SWEEP = {"set": {"epochs": 300}, "vary": {"dropout": [0.1, 0.3], "patience": [None, 5]}}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as connected:
        yield connected


def test_a_cluster_gives_the_result_of_one_machine_though_a_worker_is_killed(client, tmp_path):
    pids = client.run(os.getpid)
    killed_after = []

    def kill_a_worker():
        while len(runs := list(tmp_path.glob("runs/*.safetensors"))) < 4:
            time.sleep(0.005)
        psutil.Process(next(iter(pids.values()))).kill()
        killed_after.append(len(runs))

    threading.Thread(target=kill_a_worker, daemon=True).start()
    remote = quick_fit(loans(), out=tmp_path, cluster=client.scheduler.address, **SWEEP)
    local = quick_fit(loans(), **SWEEP)
    assert killed_after[0] < len(list(tmp_path.glob("runs/*")))
    assert remote.record.runs == local.record.runs
    assert same_model(remote.model, local.model)
    left = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
    assert not [name for name in left if name.startswith("snugfit")]


def test_a_client_that_is_killed_leaves_nothing_on_the_workers(client):
    def folds():
        names = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
        return [name for own in names for name in own if name.startswith("snugfit")]

    script = f"""
import numpy as np
from snugfit import Recipe
from snugfit.training.cluster import connected
from snugfit.training.compiled.trainer import CompiledTrainer
from snugfit.tasks import Regression
from snugfit.training.protocol import Examples, Fold, Job

rows = Examples(np.ones((1, 1)), np.ones(1), np.ones(1))
job = Job((Recipe(epochs=1),), Fold(Regression(), rows, None, 0))
with connected({client.scheduler.address!r}) as cluster:
    print(len(list(cluster.run(CompiledTrainer(), [job, job], lambda *_: False))), flush=True)
    input()
"""
    with Popen([sys.executable, "-c", script], stdin=PIPE, stdout=PIPE) as process:
        assert int(process.stdout.readline()) == 2
        assert len(set(folds())) == 1
        process.kill()
    deadline = time.monotonic() + 20
    while folds() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not folds()


def test_an_unreachable_scheduler_gets_a_message(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{not_listening.getsockname()[1]}"
        with pytest.raises(SnugfitError, match="none answered at 'tcp://127.0.0.1"):
            quick_fit(loans(), cluster=address, out=tmp_path / "study")
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("lost", ["worker", "scheduler"])
def test_a_lost_cluster_ends_in_one_message_and_the_study_resumes(lost, tmp_path, monkeypatch):
    monkeypatch.setattr("snugfit.training.cluster._SECONDS_WITHOUT_WORKERS", 1)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **options) as cluster:

        def lose():
            while not list(tmp_path.glob("runs/*.safetensors")):
                time.sleep(0.005)
            cluster.scale(0) if lost == "worker" else cluster.sync(cluster.scheduler.close)

        threading.Thread(target=lose, daemon=True).start()
        sweep = SWEEP | {"set": {"epochs": 3000}}
        with pytest.raises(SnugfitError, match="The cluster was lost"):
            quick_fit(loans(), out=tmp_path, cluster=cluster.scheduler_address, **sweep)
        # Closing would otherwise try the lost scheduler for half a minute.
        cluster.scheduler_comm.timeout = 1
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*.safetensors")}
    assert quick_fit(loans(), out=tmp_path, **sweep).record.beats_constant
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
