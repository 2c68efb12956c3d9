import numpy as np
import pytest

import oneiro
from oneiro.envs.make import open_env
from oneiro.runs.recipe import resolve
from oneiro.runs.sheets import load_sheet

crafter = pytest.importorskip("crafter")


def test_an_episode_is_crafters_own_until_death():
    original = crafter.Env((16, 16), seed=int(np.random.default_rng(1).integers(2**31)))
    env = oneiro.make_env("crafter:reward", area=16)
    # The library's one unrepeatable choice is left out on both sides.
    original._balance_chunk = env._game._balance_chunk = lambda *_: None
    assert np.array_equal(env.reset(seed=1)[0], original.reset())
    rng, terminated = np.random.default_rng(0), False
    while not terminated:
        action = rng.integers(17)
        obs, reward, terminated, truncated, info = env.step(action)
        picture, paid, over, report = original.step(action)
        assert np.array_equal(obs, picture) and np.array_equal(env.render(), picture)
        assert (reward, terminated, truncated, info["health"]) == (paid, over, False, report["inventory"]["health"])
    unlocked = {name: count for name, count in report["achievements"].items() if count}
    assert info["achievements"] == len(unlocked) > 0
    assert all(info[f"achievement_{name}"] == count for name, count in unlocked.items())


def test_the_creature_that_is_removed_does_not_depend_on_the_order_of_a_set():
    env, survivors = oneiro.make_env("crafter:reward", area=16), []
    for order in (1, -1):
        env.reset(seed=0)
        world = env._game._world
        cows = [crafter.objects.Cow(world, (x, 0)) for x in range(8) if world[x, 0][1] is None]
        for cow in cows:
            world.add(cow)
        while not any(cow.removed for cow in cows):
            env._game._balance_chunk((0, 12, 0, 12), cows[::order])
        survivors.append([cow.removed for cow in cows])
    assert survivors[0] == survivors[1]


def test_the_step_limit_is_a_truncation():
    env = oneiro.make_env("crafter:noreward", area=16, max_steps=2)
    env.reset(seed=0)
    assert [env.step(0)[1:4] for _ in range(2)] == [(0, False, False), (0, False, True)]


@pytest.mark.parametrize("size", [{"area": 16, "rows": 12}, pytest.param({"rows": 70}, marks=pytest.mark.long)])
def test_the_adapter_conforms(size):
    oneiro.checks.check_env("crafter:reward", **size)


def test_dreamers_recipe_opens():
    with open_env(resolve(load_sheet("recipe", "dreamer-v3-crafter")).env, None, 1) as env:
        assert (env.codec.spec.obs[0].shape, env.codec.spec.action[0].classes) == ((64, 64, 3), (17,))
