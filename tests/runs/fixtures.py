"""Fixtures that the tests of runs and of the command share."""

import shutil
from pathlib import Path

import pytest

from tests.runs import toys


@pytest.fixture(autouse=True, scope="module")
def toy_algorithm():
    with toys.registered():
        yield


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A run of 60 steps that meets its goal. It keeps steps 40, 50 and 60, and the best, 20, which scores 8."""
    with toys.registered():
        return toys.train(
            tmp_path_factory.mktemp("original") / "run",
            algo={"script": [1, 8, 3]},
            trainer={"eval_every": 10, "eval_episodes": 2, "checkpoint_every": 10},
            goal={"name": "high", "episodes": 6, "at_least": {"mean_return": 7}},
        ).path


@pytest.fixture
def run(original):
    """A copy of `original` in the working folder."""
    return Path(shutil.copytree(original, "run"))
