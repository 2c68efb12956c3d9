import contextlib
import json
from pathlib import Path

import pytest

import oneiro
from oneiro.checks import check_env
from tests.envs.remote.interpreters import with_minerl

ATTACK, UP, DOWN, BACK, LEFT, RIGHT, JUMP, PLACE_DIRT = 1, 2, 3, 7, 8, 9, 10, 11
COMMANDS = [
    *[{}, {"attack": "1"}, *({"camera": turn} for turn in ("-15 0", "15 0", "0 -15", "0 15"))],
    *[{"forward": "1"}, {"back": "1"}, {"left": "1"}, {"right": "1"}, {"jump": "1", "forward": "1"}, {"place": "dirt"}],
    *[{"craft": "planks"}, {"craft": "stick"}, {"craft": "crafting_table"}, {"place": "crafting_table"}],
    *[{"craftNearby": "wooden_pickaxe"}, {"craftNearby": "stone_pickaxe"}, {"craftNearby": "iron_pickaxe"}],
    *[{"equip": "stone_pickaxe"}, {"equip": "wooden_pickaxe"}, {"equip": "iron_pickaxe"}],
    *[{"craftNearby": "furnace"}, {"place": "furnace"}, {"smeltNearby": "iron_ingot"}],
]


@pytest.fixture(autouse=True)
def _the_scripted_game(monkeypatch):
    monkeypatch.setenv("ONEIRO_MINECRAFT_PYTHON", with_minerl())


@contextlib.contextmanager
def started(task="diamond", **kwargs):
    with contextlib.closing(oneiro.make_env(f"minecraft:{task}", **kwargs)) as env:
        env.reset(seed=3)
        yield env


def rewards(env, actions):
    return [env.step(action)[1] for action in actions]


def commands():
    return [json.loads(line) for line in Path("commands.jsonl").read_text().splitlines()]


def test_the_diamond_task_conforms():
    check_env("minecraft:diamond", rows=25)


def test_the_game_gets_each_of_25_actions_in_order():
    with started() as env:
        assert env.action_space.n == len(set(env.get_action_meanings())) == 25
        for action in range(25):
            env.reset(seed=0)
            env.step(action)
    assert commands() == COMMANDS


def test_each_of_twelve_milestones_pays_once_in_an_episode():
    everything = [ATTACK, RIGHT, *range(12, 25)]
    with started() as env:
        assert rewards(env, [ATTACK, ATTACK, PLACE_DIRT, ATTACK]) == [1, 0, 0, 0]
        assert sum(rewards(env, everything)) == 11
        assert sum(rewards(env, everything)) == 0
        assert env.step(0)[4]["milestone/diamond"] == 1
        assert env.reset(seed=0)[1]["milestone/diamond"] == 0
        assert sum(rewards(env, everything)) == 12


def test_the_observation_merges_logs_keeps_maxima_and_scales_the_bars():
    with started() as env:
        obs = [env.step(action)[0] for action in (ATTACK, ATTACK, PLACE_DIRT, 16, 20, BACK)]
        assert obs[-1] in env.observation_space
        assert (env.render() == 3).all()  # The seed reached the game.
    assert [(each["inventory"].max(), each["inventory_max"].max()) for each in obs[:3]] == [(1, 1), (2, 2), (0, 2)]
    assert obs[4]["equipped"].sum() == 1
    assert obs[4]["equipped"].argmax() != obs[3]["equipped"].argmax()
    assert [obs[-1][name].item() for name in ("health", "food", "air")] == [0.75, 0.5, 0.25]


def test_lost_health_costs_death_is_terminal_and_the_step_limit_is_not():
    with started(max_steps=5) as env:
        steps = [env.step(BACK)[1:4] for _ in range(4)]
        assert steps == [(pytest.approx(-0.01 * 5 / 20), died, False) for died in (False, False, False, True)]
        env.reset(seed=0)
        assert [env.step(0)[2:4] for _ in range(5)] == [(False, False)] * 4 + [(False, True)]


def test_a_jump_is_held_for_ten_steps_and_the_pitch_stops_at_60_degrees():
    with started("climb") as env:
        assert rewards(env, [JUMP] + [0] * 11) == [0.5] * 10 + [0] * 2
        rewards(env, [UP] * 6 + [DOWN] * 10)
    assert commands()[:11] == [{"jump": "1", "forward": "1"}] * 10 + [{}]
    assert [each.get("camera") for each in commands()[12:]] == ["-15 0"] * 4 + [None] * 2 + ["15 0"] * 8 + [None] * 2


def test_at_normal_speed_an_attack_is_held_for_thirty_steps_and_wood_pays_for_every_log():
    with started("wood", break_speed=1) as env:
        assert env.action_space.n == 12
        assert rewards(env, [ATTACK] + [0] * 31) == [1] * 30 + [0] * 2


@pytest.mark.parametrize("fault", ["disconnect", "kill", pytest.param("hang", marks=pytest.mark.long)])
def test_a_crash_cuts_the_episode_and_the_next_has_a_new_game(fault):
    Path("fault").write_text(fault)
    with contextlib.closing(oneiro.make_env("minecraft:diamond", timeout=3 if fault == "hang" else 60)) as env:
        env.reset(seed=3)
        before = env.step(ATTACK)[0]
        with pytest.warns(oneiro.OneiroWarning, match="Minecraft crashed"):
            obs, reward, terminated, truncated, info = env.step(LEFT)
        assert (reward, terminated, truncated, info["episode/crashed"]) == (0, False, True, 1)
        assert (obs["inventory"] == before["inventory"]).all()
        assert (env.reset(seed=4)[0]["image"] == 4).all()
        assert rewards(env, [ATTACK]) == [1]


def test_a_game_that_cannot_start_shows_its_output_and_what_it_needs():
    Path("no_java").touch()
    message = r"(?s)did not start\n.*JAVA_HOME is not set.*needs Java 8"
    with pytest.warns(oneiro.OneiroWarning), pytest.raises(oneiro.TrainingError, match=message), started():
        pass


@pytest.mark.long
def test_a_game_that_keeps_crashing_ends_the_run_but_rare_crashes_do_not():
    Path("fault").write_text("disconnect")
    with started() as env, pytest.warns(oneiro.OneiroWarning):
        for _ in range(3):
            rewards(env, [0] * 100 + [LEFT])
            env.reset(seed=0)
        Path("fault_at_reset").write_text("kill")
        with pytest.raises(oneiro.TrainingError, match=r"crashed 3 times in a row.*SIGKILL\n.*Java 8"):
            env.reset(seed=0)
