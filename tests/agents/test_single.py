"""Memory and users' own networks, in PPO and A2C."""

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import oneiro
from oneiro.checks.algorithms import acts_after_loading_as_in_its_evidence, resumes_bit_for_bit
from oneiro.core.registry import NETWORKS


class Cue(gymnasium.Env):
    """A cue is shown once. Repeating it as the fourth action pays 1, so guessing earns 0.5."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = self.np_random.integers(2), 0
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action):
        self.steps += 1
        ended = self.steps == 4
        return np.array([0, self.steps / 4], np.float32), float(ended and action == self.cue), ended, False, {}


def train(name="ppo", env=Cue, steps=6000, trainer=None, **algo):
    trainer = {"eval_every": None, "eval_episodes": 100} | (trainer or {})
    return oneiro.train(name, env=env, steps=steps, algo=algo, trainer=trainer, quiet=True)


@pytest.mark.parametrize(("name", "memory", "steps"), [("ppo", "lstm", 6000), ("a2c", "gru", 10_000)])
def test_a_memory_keeps_a_cue_in_evaluation_and_in_the_agent(name, memory, steps):
    run = train(name, steps=steps, memory=memory, memory_units=16)
    assert run.mean_return == 1
    agent, env = oneiro.load(run.path).agent(), Cue()
    for seed in range(6):
        obs, _ = env.reset(seed=seed)
        agent.reset()
        for _ in range(4):
            value = agent.value(obs)  # Asking must not move the memory on.
            obs, reward, *_ = env.step(agent.act(obs))
        assert (reward, value) == (1, pytest.approx(1, abs=0.25))


def test_without_a_memory_the_cue_is_guessed():
    assert 0.3 < train().mean_return < 0.7


@pytest.mark.parametrize("env", [Cue, pytest.param("compiled:CartPole-v1", marks=pytest.mark.long)])
def test_sequences_begin_from_the_memory_that_the_policy_acted_with(env):
    """With weights that never move, every ratio is 1 only if each sequence sees what the policy saw."""
    sizes = {"lanes": 4, "rollout_length": 21, "sequence_length": 5, "minibatch_size": 28, "memory_units": 8}
    run = train(env=env, steps=1500, trainer={"accumulate": 2}, memory="gru", learning_rate=0, clip_range=1e-5, **sizes)
    assert {row["clip_fraction"] for row in run.metrics()} == {0}


@pytest.mark.long
@pytest.mark.parametrize("check", [resumes_bit_for_bit, acts_after_loading_as_in_its_evidence])
def test_a_memory_survives_storing(check, tmp_path):
    check("ppo", tmp_path / "run", memory="lstm", memory_units=8)


class Product(eqx.Module):
    mlp: eqx.nn.MLP

    def __init__(self, fields, *, key):
        self.mlp = eqx.nn.MLP(1, 4, 8, 1, activation=jax.nn.gelu, key=key)

    def __call__(self, obs):
        return self.mlp(obs["obs"].prod(keepdims=True))


class Parity(gymnasium.Env):
    """Pays for naming the parity of ten signs, which the usual network does not find in so few steps."""

    observation_space = spaces.Box(-1, 1, (10,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.signs = self.np_random.choice(np.float32([-1, 1]), 10)
        return self.signs, {}

    def step(self, action):
        return self.signs, float(action == (self.signs.prod() > 0)), True, False, {}


@pytest.fixture
def networks(monkeypatch):
    monkeypatch.setattr(NETWORKS, "_items", {})


def test_a_network_of_ones_own_is_trained_and_must_be_registered_again_to_act(networks):
    oneiro.register_network("product", Product)
    run = train(env=Parity, steps=2000, network="product", hidden=[])
    assert run.mean_return == 1
    assert oneiro.load(run.path).agent().act(np.ones(10)) == 1
    NETWORKS._items.clear()
    jax.clear_caches()
    with pytest.raises(oneiro.OneiroError, match=r"unknown network product\nfirst call oneiro.register_network"):
        oneiro.load(run.path).agent()


class Batched(Product):
    def __call__(self, obs):
        return obs["obs"][:, 0]


class Scalar(Product):
    def __call__(self, obs):
        return obs["obs"].sum()


class Indexed(Product):
    places: jax.Array = eqx.field(default=None)

    def __init__(self, fields, *, key):
        super().__init__(fields, key=key)
        self.places = jnp.arange(3)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (Batched, r"IndexError.*test_single.py.*\n.*without a batch axis"),
        (Scalar, "one vector"),
        (Indexed, "no weight"),
    ],
)
def test_a_faulty_network_is_refused_before_a_run_is_made(networks, tmp_path, network, message):
    oneiro.register_network(network.__name__, network)
    with pytest.raises(oneiro.OneiroError, match=message):
        train(network=network.__name__)
    assert not (tmp_path / "runs").exists()


def test_a_class_in_place_of_a_name_is_told_how_to_register():
    with pytest.raises(oneiro.OneiroError, match="register_network"):
        train(network=Product)
    with pytest.raises(oneiro.OneiroError, match="not an instance"):
        oneiro.register_network("made", Product({}, key=jax.random.key(0)))
