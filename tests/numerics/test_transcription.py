import jax
import jax.numpy as jnp
import numpy as np
import pytest

from oneiro.algorithms.ppo import PPO
from oneiro.core.interfaces import Setup
from oneiro.core.spec import Field, Spec
from oneiro.core.step import Step
from oneiro.numerics.transcription import transcribe

RNG = np.random.default_rng(0)
WEIGHT, X = RNG.normal(size=(3, 5)).astype(np.float32), RNG.normal(size=(4, 3)).astype(np.float32)


def assert_same(function, fixed, varying):
    bind = transcribe(function, fixed, varying)
    assert bind is not None
    for found, expected in zip(bind(fixed)(varying), jax.jit(function)(fixed, varying), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda w, x: jnp.clip(x @ w / jnp.sqrt(w[0] ** 2 + 1), -0.5, 0.5),
        lambda w, x: jnp.where(x < 0, x - w[:, 1], jnp.exp(x)),
        lambda w, x: jnp.concatenate([x[:, ::2], x[:, 1:]], 1).argmax(1),
        lambda w, x: (x > 0).astype(jnp.int32)[..., None] == jnp.arange(2),
        lambda w, x: jnp.broadcast_to(x[:, None, 0], (2, 4, 6)) * jax.lax.stop_gradient(w[0, 0]),
        lambda w, x: x[:, np.array([[2, 0, -1], [1, 1, 0]])].swapaxes(0, 1) @ w,
        lambda w, x: jax.vmap(jnp.dot)(x.reshape(2, 2, 3), jnp.concatenate([w[None], 2 * w[None]])),
        lambda w, x: jnp.zeros((4, 2)),
        lambda w, x: x,
    ],
)
def test_numpy_gives_the_same_values_shapes_and_dtypes(function):
    assert_same(lambda fixed, varying: [function(*fixed, *varying)], [WEIGHT], [X])
    assert_same(lambda fixed, varying: [function(*fixed, *varying)], [WEIGHT], [X.astype(np.float64)])


@pytest.mark.parametrize("activation", ["tanh", "relu", "silu", "elu"])
@pytest.mark.parametrize("action", [Field("a", "discrete", (), (3,)), Field("a", "continuous", (2,))], ids=str)
def test_the_default_policies_are_transcribed(activation, action):
    spec = Spec((Field("cell", "discrete", (), (5,)), Field("x", "continuous", (3,))), (action,))
    shapes = jax.eval_shape(lambda: PPO(activation=activation).init(Setup(spec, 4), jax.random.key(0)).model)
    policy = jax.tree.map(lambda x: RNG.normal(0, 0.3, x.shape).astype(np.float32), shapes)
    weights, structure = jax.tree.flatten(policy.replace(obs_moments=jax.tree.map(abs, policy.obs_moments)))

    def act(weights, varying):
        cell, x, mask, noise = varying
        step = Step({"cell": cell, "x": x}, {}, None, None, None, None, {"action_mask": mask})
        return [structure.unflatten(weights)(None, step, {"a": noise})[1]["a"]]

    noise = RNG.normal(size=(4, 1, 3) if action.classes else (4, 2)).astype(np.float32)
    assert_same(act, weights, [np.arange(4, dtype=np.int32), X, X > -0.5, noise])


def test_each_binding_keeps_its_own_weights():
    bind = transcribe(lambda fixed, varying: [varying[0] + 2 * fixed[0]], [X], [X])
    one, two = bind([np.ones_like(X)]), bind([np.full_like(X, 2)])
    assert (one([0 * X])[0][0, 0], two([0 * X])[0][0, 0]) == (2, 4)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.sort(x),
        lambda x: jax.lax.div(x.astype(jnp.int32), 2),
        lambda x: (x.astype(jnp.bfloat16) * 3).astype(jnp.float32),
        lambda x: jax.lax.scan(lambda total, row: (total + row, total), x[0], x)[0],
        lambda x: x @ jnp.ones((3, 100_000)),
        lambda x: x[np.array([1, 0])],
        lambda x: jnp.take(x, np.array([7]), 1),
    ],
    ids=["unknown", "whole division", "bfloat16", "loop", "large", "rows", "beyond the end"],
)
def test_what_would_be_wrong_or_slower_is_left_to_xla(function):
    assert transcribe(lambda _, varying: [function(varying[0])], [], [X]) is None


def test_an_unknown_operation_whose_result_is_unused_does_no_harm():
    assert_same(lambda _, varying: [jnp.sort(varying[0]), varying[0] + 1][1:], [], [X])
