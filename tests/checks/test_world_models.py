import jax.numpy as jnp
import pytest

from oneiro.checks import check_world_model
from oneiro.core.spec import ModelSpec
from oneiro.envs.codec import Codec
from oneiro.envs.settings import EnvSettings
from tests.models.toys import Blind, Knowing, Track

SPEC = Codec(Track.observation_space, Track.action_space, EnvSettings()).spec


class Deaf(Knowing):
    def observe(self, state, step, noise):
        return state


class Unforgetting(Knowing):
    def observe(self, state, step, noise):
        return {"place": state["place"] + super().observe(state, step, noise)["place"]}


class Leaky(Knowing):
    def step(self, state, action, noise):
        return super().step({"place": state["place"] + state["place"].mean()}, action, noise)


class Inert(Knowing):
    def step(self, state, action, noise):
        return super().step(state, {"action": 0 * action["action"]}, noise)


class Overconfident(Knowing):
    def step(self, state, action, noise):
        return *super().step(state, action, noise)[:2], jnp.full(len(noise), 1.5)


class Floating(Knowing):
    def decode(self, state):
        return {key: x / 1 for key, x in super().decode(state).items()}


@pytest.mark.parametrize("model", [Knowing, Blind])
def test_a_sound_model_passes_with_or_without_a_decoder(model):
    check_world_model(model(ModelSpec(SPEC.obs, SPEC.action)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Deaf, "newest observation"),
        (Unforgetting, "before a first row"),
        (Leaky, "lanes must not"),
        (Inert, "depend on the actions"),
        (Overconfident, "a probability"),
        (Floating, "decode does not give"),
    ],
)
def test_each_broken_promise_is_caught(model, message):
    with pytest.raises(AssertionError, match=message):
        check_world_model(model(ModelSpec(SPEC.obs, SPEC.action)))
