"""Masks in the observation. Those in `info` are tested with each kind of environment."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import oneiro
from oneiro.core.spaces import Choices
from oneiro.core.spec import Field
from oneiro.envs.codec import Codec
from oneiro.envs.compiled import CompiledEnv
from oneiro.envs.masks import allows, is_stuck
from oneiro.envs.settings import EnvSettings
from oneiro.player.controls import Controls
from oneiro.runs.recording import RandomAgent

BRIEFLY = {"steps": 1500, "trainer": {"eval_every": 500}, "quiet": True}


class Strict(gymnasium.Env):
    """Fails on a forbidden action, which would pay best. Its final observation allows nothing."""

    observation_space = spaces.Dict(action_mask=spaces.MultiBinary(4), clock=spaces.Box(0, 5, (1,)))
    action_space = spaces.Discrete(4)
    empty_at = 5

    def observe(self):
        self.mask = self.np_random.permutation(np.int8([1, 1, 0, 0])) * (self.steps != self.empty_at)
        return {"action_mask": self.mask, "clock": np.float32([self.steps])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        assert self.mask[action], "a forbidden action"
        self.steps += 1
        return self.observe(), float(action), self.steps == 5, False, {}


def test_training_evaluation_resuming_and_agents_keep_to_an_observed_mask():
    run = oneiro.resume(oneiro.train("ppo", env={"id": Strict, "frame_stack": 2}, **BRIEFLY), steps=2500, quiet=True)
    env = Strict()
    for agent in (run.agent(deterministic=False), RandomAgent(env.action_space)):
        for seed in range(10):
            obs, info = env.reset(seed=seed)
            agent.reset(seed)
            for _ in range(5):
                obs, *_, info = env.step(agent.act(obs, info))
    with pytest.raises(oneiro.OneiroError, match="mask at step 0 allows nothing"):
        run.agent().act(obs)


def test_the_mask_can_be_turned_off():
    with pytest.raises(oneiro.TrainingError, match="a forbidden action"):
        oneiro.train("ppo", env={"id": Strict, "action_mask": False}, **BRIEFLY)


def test_a_mask_that_allows_nothing_or_has_another_size_is_named():
    with pytest.raises(oneiro.TrainingError, match=r"step 2.*(\n.*)?allow"):
        oneiro.train("ppo", env=type("Stuck", (Strict,), {"empty_at": 2}), **BRIEFLY)
    with pytest.raises(oneiro.OneiroError, match="action_mask has 4 entries for 3 actions"):
        oneiro.train("ppo", env=type("Narrow", (Strict,), {"action_space": spaces.Discrete(3)}), **BRIEFLY)


class Rotating:
    observation_space = spaces.Dict(action_mask=spaces.Box(0, 1, (3,)))
    action_space = spaces.Discrete(3)
    time_limit = 3

    def reset(self, key):
        return jnp.int32(0)

    def step(self, state, action, key):
        return state + 1, 0.0, False

    def observe(self, state):
        return {"action_mask": jax.nn.one_hot(state, 3)}


def test_a_compiled_environment_reports_its_observed_mask():
    env = CompiledEnv(Rotating(), EnvSettings(), 1)
    positions = [env.reset(jnp.zeros(1, int))]
    for _ in range(3):
        positions.append(jax.jit(env.step)(positions[-1], {"action": jnp.zeros(1, int)}))
    masks = [each.step.extras["action_mask"][0].tolist() for each in positions]
    assert masks == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]]


def test_each_part_of_an_action_takes_its_own_mask():
    action = spaces.Dict(a=spaces.Box(-1, 1, (2,)), b=spaces.Discrete(3), c=spaces.Discrete(2))
    codec = Codec(spaces.Dict(b=spaces.Dict(action_mask=spaces.MultiBinary(3))), action, EnvSettings())
    mask = codec.observed_mask({"b/action_mask": np.array([[0, 0, 1], [1, 0, 0]])}, np.zeros(2, bool))
    assert mask.tolist() == [[1, 1, 0, 0, 1, 1, 1], [1, 1, 1, 0, 0, 1, 1]]
    chosen = {"a": np.zeros((2, 2)), "b": np.array([2, 2]), "c": np.array([0, 1])}
    assert allows(mask, chosen, codec.spec.action).tolist() == [True, False]
    pressed = Controls(codec.spec.action, None, None).action({"ArrowRight"}, (), mask)
    assert (pressed["a"].tolist(), pressed["b"].tolist()) == ([[1, 0]], [2])


def test_a_table_of_actions_takes_the_entries_of_its_rows():
    table = Choices(spaces.Discrete(4, start=1), ["four", "one"], {"action": [4, 1]})
    codec = Codec(Strict.observation_space, table, EnvSettings())
    assert codec.observed_mask({"action_mask": np.array([[1, 1, 1, 0]])}, np.zeros(1, bool)).tolist() == [[0, 1]]


class WatchedTaxi(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("Taxi-v4"))

    def step(self, action):
        assert self.unwrapped.action_mask(self.unwrapped.s)[action], "a forbidden action"
        return super().step(action)


def test_ppo_never_takes_a_forbidden_action_in_taxi():
    assert oneiro.train("ppo", env=WatchedTaxi, **BRIEFLY).mean_return >= -200  # Each forbidden stop would cost 10.


def test_one_part_that_allows_nothing_is_noticed_among_others():
    fields = (Field("a", "continuous", (1,)), Field("b", "discrete", (2,), (2, 3)))
    masks = np.array([[1, 1, 0, 0, 0, 1], [1, 0, 0, 1, 1, 1], [1, 1, 1, 0, 0, 0]], bool)
    assert is_stuck(masks, fields).tolist() == [False, True, True]


def test_one_mask_for_an_action_of_several_parts_is_refused():
    action = spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(2))
    with pytest.raises(oneiro.OneiroError, match="such as a/action_mask"):
        oneiro.train("ppo", env=type("Parted", (Strict,), {"action_space": action}), **BRIEFLY)
