import itertools
import time

import numpy as np
import pytest
from postgres import PROGRAM, Postgres

from banditlab import Service


@pytest.fixture(scope="session")
def postgres():
    if PROGRAM is None:
        pytest.skip("PostgreSQL is not installed; `make postgres` installs it")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "offers.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    """Servers in their own processes keep the real ones."""
    monkeypatch.setattr("banditlab.serving.background._IDLE_SECONDS", 0.04)
    monkeypatch.setattr("banditlab.serving.background._SECONDS_AFTER_FAILURE", 0.2)


@pytest.fixture(autouse=True)
def seeded_draws(monkeypatch):
    """A service takes no seed, so what a test sees of its choices would be left to luck."""
    start, seeds = Service.__init__, itertools.count()

    def seeded(self, *args, **kwargs):
        start(self, *args, **kwargs)
        self._decider._rng = np.random.default_rng(next(seeds))

    monkeypatch.setattr(Service, "__init__", seeded)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "offers.db"


class Clock:
    def __init__(self):
        self.now = 1.8e9

    def __call__(self):
        return self.now

    def close_windows(self, service):
        self.now += 601
        service.flush()


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(time, "time", clock := Clock())
    return clock
