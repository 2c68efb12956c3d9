import json
import shlex
import warnings
from typing import NamedTuple

import pytest

from oneiro.cli.app import execute
from tests.models.toys import know  # noqa: F401
from tests.runs.fixtures import original, run, toy_algorithm  # noqa: F401


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def data(self):
        return json.loads(self.out)


@pytest.fixture
def oneiro(capfd):
    """Run a command line in this process."""

    def call(line):
        capfd.readouterr()
        with warnings.catch_warnings(action="default"), pytest.raises(SystemExit) as ending:
            execute(shlex.split(line))
        result = Result(ending.value.code, *capfd.readouterr())
        assert "Traceback" not in result.err
        return result

    return call
