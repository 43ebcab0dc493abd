import re

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def any_size_gains(monkeypatch):
    """Sends every network for `cpu:0` down the road that `cuda` takes, and lists their jobs."""
    pytest.importorskip("torch")
    from snugfit.torch import loop

    jobs, train = [], loop.train
    monkeypatch.setattr(loop, "train", lambda *given: jobs.append(given[1]) or train(*given))
    monkeypatch.setattr("snugfit.study.backends.built_in._A_CPU", re.compile("cpu"))
    monkeypatch.setattr("snugfit.training.offload._LEAST_STEP", 0)
    return jobs
