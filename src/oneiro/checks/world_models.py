"""Check that a world model keeps the interface that dreams, videos and planners are written against."""

import jax
import jax.numpy as jnp
import numpy as np

from oneiro.core.abilities import decodes
from oneiro.core.interfaces import PyTree, WorldModel
from oneiro.core.spec import DTYPES, Field
from oneiro.core.step import Step
from oneiro.models.rollouts import encode, rollout

_TIME, _LANES = 6, 3


def check_world_model(model: WorldModel) -> None:
    """Feed random rows to a model, trained or not, and compare what must and must not change its predictions."""
    spec, key = model.spec, jax.random.key(0)
    rows, other = _random_rows(model, 0), _random_rows(model, 1)

    def predict(rows: Step, actions: PyTree = other.prev_action) -> PyTree:
        """Return the final state shaped (batch, ...), and the predictions shaped (time, batch, ...)."""
        return jax.tree.map(np.asarray, rollout(model, encode(model, model.initial(_LANES), rows, key), actions, key))

    state, prediction = base = predict(rows)
    assert all(len(x) == _LANES for x in jax.tree.leaves(state)), "every array of a state must lead with the batch"
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(base)), "states and predictions must be finite"
    assert prediction.reward.shape == prediction.end.shape == (_TIME, _LANES), "reward and end must be one a lane"
    assert ((prediction.end >= 0) & (prediction.end <= 1)).all(), "the end must be a probability"
    if decodes(model):
        assert sorted(prediction.obs) == sorted(f.key for f in spec.obs), "decode must give the spec's keys"
        for field in spec.obs:
            value = prediction.obs[field.key]
            assert (value.shape[2:], value.dtype) == (field.shape, DTYPES[field.kind]), f"decode does not give {field}"
            if field.kind == "discrete":
                assert ((value >= 0) & (value < np.reshape(field.classes, field.shape))).all(), (
                    f"{field} left its space"
                )

    newest = _mixed(rows, rows._replace(obs=other.obs), np.s_[-1])
    assert not _same(predict(newest), base), "the state must depend on the newest observation"

    restarted = rows._replace(first=rows.first | (np.arange(_TIME) == 3)[:, None])
    other_past = _mixed(restarted, other, np.s_[:3])
    assert _same(predict(other_past), predict(restarted)), "nothing before a first row may matter"

    neighbours = predict(_mixed(rows, other, np.s_[:, 1:]), _mixed(other, rows, np.s_[:, 1:]).prev_action)
    assert _same(_lane_zero(neighbours), _lane_zero(base)), "lanes must not affect each other"

    if spec.actions != "none":
        later_state, later = predict(rows, _mixed(other, rows, np.s_[3:]).prev_action)
        assert not _same(later_state, state), "the state must depend on the actions"
        earlier = jax.tree.map(lambda x: x[:3], (later, prediction))
        assert _same(*earlier), "an action must change nothing before the state that it leads to"


def _random_rows(model: WorldModel, seed: int) -> Step:
    random, shape = np.random.default_rng(seed), (_TIME, _LANES)

    def values(fields: tuple[Field, ...]) -> dict[str, np.ndarray]:
        def one(field: Field) -> np.ndarray:
            top = np.reshape(field.classes, field.shape) if field.kind == "discrete" else 256
            size = (*shape, *field.shape)
            return random.uniform(-1, 1, size) if field.kind == "continuous" else random.integers(0, top, size)

        return {field.key: one(field).astype(DTYPES[field.kind]) for field in fields}

    first, nowhere = np.broadcast_to(np.arange(_TIME)[:, None] == 0, shape), np.zeros(shape, bool)
    return Step(
        values(model.spec.obs), values(model.spec.action), np.zeros(shape, np.float32), first, nowhere, nowhere, {}
    )


def _mixed(rows: Step, other: Step, where: object) -> Step:
    return jax.tree.map(lambda mine, theirs: jnp.asarray(mine).at[where].set(theirs[where]), rows, other)


def _lane_zero(result: PyTree) -> PyTree:
    return jax.tree.map(lambda x: x[0], result[0]), jax.tree.map(lambda x: x[:, 0], result[1])


def _same(a: PyTree, b: PyTree) -> bool:
    return jax.tree.all(jax.tree.map(np.array_equal, a, b))
