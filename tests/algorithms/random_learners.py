"""States of SAC, TD3, DQN and IQL with random weights, and their MLPs in NumPy."""

import jax
import numpy as np


def random_learner(algorithm, setup):
    random = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda key: algorithm.init(setup, key), np.zeros(2, np.uint32))
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    critic, actor, slow, own = jax.tree.map(
        lambda x: random.normal(0, 0.5, x.shape).astype(x.dtype),
        (state.model.critic, state.model.actor, state.slow_critic, state.own),
    )
    scales = jax.tree.map(np.ones_like, state.model.scales)
    return state._replace(
        model=state.model.replace(critic=critic, actor=actor, scales=scales), slow_critic=slow, own=own
    )


def forward(mlp, x):
    for layer in mlp.hidden:
        x = np.maximum(x.astype(float) @ layer.weight + layer.bias, 0)
    return x @ mlp.output.weight + mlp.output.bias
