"""A run survives a crash or a full disk at every moment."""

import errno
import itertools
import os
import resource
import shutil
import warnings
from pathlib import Path

import pytest

import oneiro
from oneiro.runs.metrics import MetricsLog
from tests.runs import toys
from tests.runs.outcome import outcome

SETTINGS = {
    "steps": 20,
    "algo": {"rollout_length": 4, "script": [1, 8, 3]},
    "trainer": {"eval_every": 14, "eval_episodes": 1, "keep": 2, "log_every": 10},
}


@pytest.fixture(autouse=True)
def _draw_nothing(monkeypatch):
    """The picture takes most of a toy run's time."""
    monkeypatch.setattr("oneiro.runs.curve.draw_curve", lambda *_, **__: None)


def resume_quietly(path):
    with warnings.catch_warnings(action="ignore", category=oneiro.OneiroWarning):
        return oneiro.resume(path, quiet=True)


def test_what_a_kill_leaves_after_any_write_or_rename_resumes_exactly(monkeypatch):
    remains = []

    def then_copy(function):
        def call(*arguments, **keywords):
            function(*arguments, **keywords)
            if Path("run").exists():
                remains.append(shutil.copytree("run", f"killed-{len(remains)}"))

        return call

    with monkeypatch.context() as patch:
        for name in ("fsync", "rename", "replace"):
            patch.setattr(os, name, then_copy(getattr(os, name)))
        whole = outcome(toys.train(**SETTINGS))
    assert len(remains) > 15
    for path in remains:
        assert outcome(resume_quietly(path)) == whole, path


def test_a_disk_that_fills_at_any_write_gives_an_error_and_a_run_that_resumes_exactly(monkeypatch):
    whole = outcome(toys.train("whole", **SETTINGS))
    for room in itertools.count():
        writes, out = itertools.count(), Path(f"full-{room}")

        def fsync(_, writes=writes, room=room):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                toys.train(out, **SETTINGS)
                break
            except oneiro.OneiroError as error:
                assert "No space left on device" in str(error)
            if not out.exists():
                continue
            with pytest.raises(oneiro.TrainingError, match="No space left on device"):
                oneiro.resume(out, quiet=True)
        assert outcome(resume_quietly(out)) == whole, out
    assert room > 10


def test_a_row_of_metrics_that_only_partly_fits_is_an_error():
    log, limits = MetricsLog(Path(), 0), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            log.append({"step": 10})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        log.close()
