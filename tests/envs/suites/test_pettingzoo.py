"""PettingZoo's parallel API: the shipped games, and a game of the user's own."""

import sys
from importlib.util import find_spec

import numpy as np
import pytest
from gymnasium import spaces

import oneiro
from oneiro import OneiroError
from oneiro.checks import check_env
from oneiro.core.registry import SUITES
from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings

pytest.importorskip("mpe2")
pettingzoo = pytest.importorskip("pettingzoo")

CHEAP = ["simple_spread", "simple_speaker_listener"]
OTHERS = ["collect_treasure", "simple", "simple_formation", "simple_line", "simple_reference"]
# Each plays past the end of an episode, which for the walkers comes when one falls.
FAMILIES = {
    "cooperative_pong": {"rows": 5, "max_cycles": 3},
    "knights_archers_zombies": {"rows": 30, "max_cycles": 25},
    "multiwalker": {"rows": 70},
    "pistonball": {"rows": 5, "max_cycles": 3, "n_pistons": 5},
    "pursuit": {"rows": 5, "max_cycles": 3},
}
NEEDS = {"multiwalker": "Box2D", "pistonball": "pymunk"}


class Relay(pettingzoo.ParallelEnv):
    """`early` leaves after two steps and 7 after four. Each is paid its action, and 7 may not name the step."""

    possible_agents = ["early", 7]

    def __init__(self, cut=False, stuck=False):
        self.cut, self.stuck = cut, stuck

    def observation_space(self, agent):
        return spaces.Box(1, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(5)

    def state(self):
        return np.float32([self.steps, -self.steps])

    def reset(self, seed=None, options=None):
        self.agents, self.steps = list(self.possible_agents), 0
        return self.seen()

    def seen(self):
        mask = (np.arange(5) != self.steps) & (not (self.stuck and self.steps))
        infos = {agent: {"action_mask": mask} if agent == 7 else {} for agent in self.agents}
        return {agent: np.float32([5 + self.steps]) for agent in self.agents}, infos

    def step(self, actions):
        assert list(actions) == self.agents
        assert actions[7] != self.steps, "illegal move"
        self.steps += 1
        (obs, infos), over = self.seen(), {agent: self.steps == (4 if agent == 7 else 2) for agent in self.agents}
        cut = {agent: over[agent] and (agent == "early" or self.cut) for agent in self.agents}
        self.agents = [agent for agent in self.agents if not over[agent]]
        return obs, actions, {agent: over[agent] and not cut[agent] for agent in over}, cut, infos


RELAY = f"{__name__}:Relay"


@pytest.mark.parametrize(
    "name", [*CHEAP, *(pytest.param(name, marks=pytest.mark.long) for name in [*OTHERS, *FAMILIES])]
)
def test_the_games_conform(name):
    pytest.importorskip(NEEDS.get(name, "pygame"))
    check_env(f"pettingzoo:{name}", **FAMILIES.get(name, {"rows": 30}))


def test_an_episode_is_the_games_own_with_the_mean_reward_and_ends_as_a_truncation():
    env = oneiro.make_env("pettingzoo:simple_spread", N=2, state=True)
    game = pettingzoo.make("parallel", "mpe/simple_spread", N=2)
    env.reset(seed=3)
    game.reset(seed=3)
    env.action_space.seed(0)
    for step in range(25):
        action = env.action_space.sample()
        (obs, reward, terminated, truncated, info), (own, rewards, *_) = env.step(action), game.step(action)
        np.testing.assert_equal(
            obs, own | {"privileged_state": game.state(), "privileged_present": dict.fromkeys(own, 1)}
        )
        assert (reward, terminated, truncated) == (sum(rewards.values()) / 2, False, step == 24)
        assert info["agent_1/reward"] == rewards["agent_1"]
    picture = env.render()
    assert (picture.shape, picture.dtype) == ((700, 700, 3), np.uint8)


def test_the_state_is_left_out_where_it_only_repeats_the_observations():
    def has_state(name, **kwargs):
        return "privileged_state" in oneiro.make_env(f"pettingzoo:{name}", **kwargs).observation_space.spaces

    obs, _ = oneiro.make_env("pettingzoo:simple_reference", state=True).reset(seed=0)
    assert np.array_equal(obs["privileged_state"], np.concatenate([obs["agent_0"], obs["agent_1"]]))
    assert (has_state("simple_reference"), has_state("pursuit"), has_state("pursuit", state=False)) == (0, 1, 0)


def test_a_state_that_is_a_grid_of_counts_is_read_as_plain_numbers():
    with open_env(EnvSettings(id="pettingzoo:pursuit"), None, 1) as env:
        state = env.reset(np.zeros(1, np.int32)).obs["privileged_state"]
    assert state.reshape(16, 16, 3).sum((0, 1))[1:].tolist() == [8, 30]  # The pursuers and the evaders.


def test_a_game_still_draws_after_another_has_closed():
    kept, closed = (oneiro.make_env("pettingzoo:simple_reference") for _ in range(2))
    before, shut_down = kept.render(), sys.modules["pygame"].quit
    closed.close()
    assert np.array_equal(kept.render(), before)
    assert sys.modules["pygame"].quit is shut_down


def test_a_game_whose_package_is_missing_names_the_remedy():
    if find_spec("multi_agent_ale_py"):
        pytest.skip("it is installed")
    with pytest.raises(OneiroError, match=r'needs multi_agent_ale_py.*\nrun pip install "pettingzoo\[atari\]"'):
        oneiro.make_env("pettingzoo:entombed_cooperative")


@pytest.mark.parametrize("cut", [False, True])
def test_the_team_plays_on_when_an_agent_leaves_and_ends_as_its_last_one_does(cut):
    with open_env(EnvSettings(kwargs={"cut": cut}), Relay, 1) as env:
        env.reset(np.zeros(1, np.int32))
        rows = [env.step({"early": np.int32([2]), "7": np.int32([4])}) for _ in range(4)]
    assert [row.reward.item() for row in rows] == [3, 3, 2, 2]
    assert [row.obs["early"].item() for row in rows] == [6, 7, 1, 1]
    assert [row.obs["privileged_present/early"].item() for row in rows] == [1, 0, 0, 0]
    assert [row.obs["privileged_present/7"].item() for row in rows] == [1, 1, 1, cut]
    assert [(row.last.item(), row.terminal.item()) for row in rows] == [(False, False)] * 3 + [(True, not cut)]
    assert rows[0].obs["7/action_mask"].tolist() == [[1, 0, 1, 1, 1]]
    assert rows[3].obs["privileged_state"].tolist() == [[4, -4]]


def test_mappo_trains_on_a_named_class_within_its_masks_and_acts_without_the_privileged_keys():
    algo = {"hidden": [], "learning_rate": 0.03, "discount": 0, "rollout_length": 64}
    trainer = {"eval_every": None, "eval_episodes": 2}
    run = oneiro.train("mappo", env=RELAY, steps=4000, algo=algo, trainer=trainer, quiet=True)
    assert run.mean_return == (2 * 4 + 4 * 4) / 2
    obs = {"early": [5], "7": {"observation": [5], "action_mask": [1, 1, 0, 0, 0]}}
    action = run.agent().act(obs)
    assert (action["early"], action["7"] < 2) == (4, True)


def test_a_mask_that_allows_nothing_names_the_agent_and_the_step():
    with open_env(EnvSettings(kwargs={"stuck": True}), Relay, 1) as env:
        env.reset(np.zeros(1, np.int32))
        with pytest.raises(OneiroError, match=r"(?s)(?=.*step 1).*action mask of 7 allows nothing"):
            env.step({"early": np.int32([2]), "7": np.int32([4])})


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("simple_tag", {}, "play against each other"),
        ("rps", {}, "play against each other"),
        ("simple_spread_v4", {}, "did you mean pettingzoo:simple_spread"),
        ("simple_spread", {"agents": 3}, "unexpected keyword argument 'agents'"),
        ("simple_spread", {"state": "no"}, "give true or false"),
    ],
)
def test_what_cannot_be_played_is_refused(name, kwargs, message):
    with pytest.raises(OneiroError, match=message):
        oneiro.make_env(f"pettingzoo:{name}", **kwargs)


def test_a_game_of_turns_is_refused():
    with pytest.raises(OneiroError, match="only the parallel API"):
        check_env(lambda: pettingzoo.make("aec", "mpe/simple"))


def test_only_cooperative_games_are_listed():
    assert set(SUITES["pettingzoo"].names()) == {*CHEAP, *OTHERS, *FAMILIES, "entombed_cooperative"}
