import pickle

import jax
import numpy as np
import pytest

import oneiro
from oneiro.envs.suites.craftax import SUITE
from tests.envs.suites.lockstep import assert_agrees, play

pytest.importorskip("craftax")

CLASSIC = "Craftax-Classic-Symbolic-v1"


def test_the_time_limit_is_left_to_oneiro_and_death_is_terminal():
    game, key = SUITE.make(CLASSIC, max_timesteps=2, map_size=[16, 16]), jax.random.key(0)
    assert game.time_limit == 2
    # Any world will do, and generating one would take seconds to compile.
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(game.reset, key))
    late = state.replace(timestep=np.int32(5), player_health=np.int32(9))
    assert late.map.shape == (16, 16)
    ended = jax.jit(lambda state: game._env.is_terminal(state, game._rules))
    assert (ended(late), ended(state)) == (False, True)
    assert {"health": 9, "inventory/wood": 0, "achievements/collect_wood": 0}.items() <= game.info(late).items()
    assert game.get_action_meanings()[5] == "DO"


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [({"max_steps": 5}, "did you mean env.kwargs.max_timesteps"), ({"map_size": 8}, "should be a list")],
)
def test_a_bad_setting_is_explained(kwargs, message):
    with pytest.raises(oneiro.OneiroError, match=message):
        oneiro.make_env(f"craftax:{CLASSIC}", **kwargs)


@pytest.mark.long
def test_episodes_are_craftaxs_own_but_its_time_limit_truncates():
    from craftax.craftax_env import make_craftax_env_from_name

    rows = play(f"craftax:{CLASSIC}", 500, {"max_timesteps": 170})
    original = make_craftax_env_from_name(CLASSIC, auto_reset=False)
    rules, deaths = original.default_params.replace(max_timesteps=170), []

    def reset(key):
        obs, state = original.reset(key, rules)
        return state, {"obs": obs}

    def step(state, action, key):
        obs, state, reward, done, _ = original.step(key, jax.tree.map(np.asarray, state), action, rules)
        if done:
            deaths.append(bool(original.is_terminal(state, original.default_params)))
        return state, {"obs": obs}, reward, done

    assert_agrees(rows, reset, step, atol=1e-6)
    assert rows.terminal.T[rows.last.T].tolist() == deaths
    assert set(deaths) == {False, True}


@pytest.mark.long
def test_pixels_are_bytes_and_no_pickle_is_written_or_read(monkeypatch):
    monkeypatch.delattr(pickle, "load")
    monkeypatch.delattr(pickle, "dump")
    env = oneiro.make_env("craftax:Craftax-Classic-Pixels-v1")
    obs, _ = env.reset(seed=0)
    assert (obs.shape, obs.dtype, env.render().shape) == ((63, 63, 3), np.uint8, (144, 144, 3))
    assert obs[:49].mean((0, 1)) == pytest.approx(env.render()[:112].mean((0, 1)), abs=8)
    assert obs.std() > 20


@pytest.mark.long
def test_the_adapter_conforms():
    oneiro.checks.check_env(f"craftax:{CLASSIC}")
