"""Checks of a registered algorithm that trains on recordings. Each takes its name, an empty folder, and settings."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from oneiro.checks.fitting import fitted
from oneiro.checks.known_answers import LateReward
from oneiro.envs.settings import EnvSettings
from oneiro.envs.sources import compiled
from oneiro.runs.held_out import unseen
from oneiro.runs.recording import RandomAgent, record
from oneiro.runs.run import Run, files_of
from oneiro.runs.training import resume, train

_UPDATES = 60


def record_for(name: str, data: Path) -> Path:
    """Record random play in a form that the algorithm takes, unless that has been done."""
    if not data.exists():
        env = fitted(name, LateReward)()
        list(record(env, EnvSettings(), RandomAgent(env.action_space), data, episodes=40, seed=0, max_steps=9))
    return data


def _train(name: str, folder: Path, out: str, algo: dict[str, Any], **settings: Any) -> Run:
    data = record_for(name, folder / "data")
    trainer = {"eval_every": 25, "log_every": 10}
    return train(name, data=data, out=folder / out, steps=_UPDATES, algo=algo, trainer=trainer, quiet=True, **settings)


def resumes_on_recordings_bit_for_bit(name: str, folder: Path, **algo: Any) -> None:
    whole = _train(name, folder, "whole", algo)
    half = _train(name, folder, "half", algo, callbacks=lambda now: now.steps > 32)
    assert half.steps < whole.steps == _UPDATES, "steps must count updates"
    resumed = resume(half.path, quiet=True)
    expected, found = (files_of(run).checkpoint("latest") for run in (whole, resumed))
    assert found.sha256 == expected.sha256, "the resumed run differs from the undisturbed one"
    assert resumed.evidence == whole.evidence, "the resumed run has other evidence"


def ignores_what_is_in_padding(name: str, folder: Path, **algo: Any) -> None:
    files = files_of(_train(name, folder, "run", algo))
    checkpoint, learner, setup = files.checkpoint("latest"), files.recipe.learner, files.setup
    rows = unseen(files, checkpoint)[0].sampler(learner.windows(setup))(np.random.default_rng(0))
    padding = rows.extras["padding"]
    assert padding.any(), "no window is padded, so give settings with longer ones"

    def changed(where: np.ndarray) -> Any:
        def flip(x: np.ndarray) -> np.ndarray:
            return np.where(where[:, : x.shape[1], *[None] * (x.ndim - 2)], x == 0, x).astype(x.dtype)

        parts = ("obs", "prev_action", "reward", "terminal")
        return rows._replace(**{part: jax.tree.map(flip, getattr(rows, part)) for part in parts})

    validate, state = compiled(learner.validate, 3, setup.compiler_options), files.state(checkpoint)
    plain, in_padding, elsewhere = (
        float(validate(state, batch, jax.random.key(0), setup)["loss"])
        for batch in (rows, changed(padding), changed(~padding))
    )
    assert in_padding == plain, f"changing padded rows moves the loss from {plain} to {in_padding}"
    assert elsewhere != plain, "the loss does not depend on the real rows"
