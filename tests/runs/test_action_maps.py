"""Latent actions, for a model that reads them off a rule: their map to real ones, their measures, and prompts."""

from dataclasses import replace
from pathlib import Path

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest

from oneiro import Episode, OneiroError
from oneiro.core.spec import Field, ModelSpec
from oneiro.data.settings import DataSettings
from oneiro.data.starts import prompted_starts
from oneiro.envs.settings import EnvSettings
from oneiro.runs.action_maps import action_map, mapping_quality
from oneiro.runs.data_intake import take_in
from oneiro.runs.prediction import prediction_quality
from tests.data.toys import write

SPEC = ModelSpec(
    (Field("image", "image", (8, 8, 1)),), (Field("action", "discrete", (), (4,)),), "latent", False, False, context=3
)


class Dimmer(eqx.Module):
    """The picture is one level. The latent actions 0, 1 and 2 move it by +3, 0 and −3, and 3 is never inferred."""

    spec: ModelSpec = eqx.field(static=True, default=SPEC)

    def initial(self, batch):
        return jnp.zeros(batch)

    def noise(self, key):
        return jnp.zeros(())

    def observe(self, state, step, noise):
        return step.obs["image"][:, 0, 0, 0] * 1.0

    def step(self, state, action, noise):
        return state + 3 - 3 * action["action"], 0 * state, 0 * state

    def decode(self, state):
        return {"image": jnp.broadcast_to(state[:, None, None, None], (len(state), 8, 8, 1))}

    def infer_actions(self, obs):
        return {"action": 1 - jnp.sign(jnp.diff(obs["image"][..., 0, 0, 0].astype(int), axis=0))}


def episode(moves, actions=None):
    levels = 120 + 3 * np.cumsum([0, *moves])
    return Episode(
        {"image": np.broadcast_to(levels[:, None, None, None], (len(levels), 8, 8, 1)).astype("u1")}, actions
    )


def recordings(*episodes):
    path = write(f"data-{len(list(Path().iterdir()))}", episodes)
    return take_in(DataSettings(path=str(path)), EnvSettings(), None).recordings


def test_a_map_counts_every_step_once_and_answers_in_the_recorded_values():
    long, short = np.tile([1, 0, -1, -1], 10), np.array([1, 1, 1])
    mapping = action_map(Dimmer(), recordings(episode(long, 5 + long), episode(short, np.array([6, 5, 5]))), 0)
    assert (mapping.actions, mapping.counts.tolist()) == ([4, 5, 6], [[0, 2, 11], [0, 10, 0], [20, 0, 0], [0, 0, 0]])
    assert [mapping.real(latent) for latent in range(4)] == [6, 5, 4, 4]
    assert [mapping.latent(real) for real in (4, 5, 6)] == [2, 1, 0]
    assert np.mean([mapping.real(0, deterministic=False) == 5 for _ in range(1000)]) == pytest.approx(2 / 13, abs=0.04)
    with pytest.raises(OneiroError, match="from 0 to 3"):
        mapping.real(4)
    with pytest.raises(OneiroError, match="not in the labelled"):
        mapping.latent(7)
    with pytest.raises(OneiroError, match="no actions"):
        action_map(Dimmer(), recordings(episode(long)), 0)


def test_accuracy_weighs_real_actions_equally_and_leaves_out_the_steps_that_taught_the_map():
    taught = np.tile([1, 0, -1, 0], 50)
    # Of the others, every rest is found, half of the moves up look like rests, and all the moves down look like up.
    moves, actions = np.repeat([0, 1, 0, 1], [180, 5, 5, 10]), np.repeat([1, 2, 2, 0], [180, 5, 5, 10])
    found = mapping_quality(Dimmer(), recordings(episode(taught, taught + 1), episode(moves, actions)))
    assert found["balanced_accuracy"] == pytest.approx((1 + 0.5 + 0) / 3)
    assert (found["labelled_steps"], found["tested_steps"], found["real_actions"][:3]) == (200, 200, [2, 1, 0])
    assert mapping_quality(Dimmer(), recordings(episode(taught, taught + 1))) is None


def test_predictions_take_the_inferred_actions_and_are_spoilt_by_others():
    moves = np.random.default_rng(0).integers(-1, 2, (10, 8))
    report = prediction_quality(Dimmer(), recordings(*map(episode, moves)), 2, 3)
    assert report["psnr"] == pytest.approx([58.92] * 3, abs=0.01)
    assert report["predicts_well"] == [True] * 3 and max(report["shuffled_psnr"]) < 50


@pytest.mark.parametrize(("actions", "levels"), [("latent", [126, 129, 132]), ("real", [132])])
def test_a_prompt_is_the_end_of_a_clip_and_one_frame_for_a_model_that_lacks_its_actions(actions, levels):
    rows = prompted_starts(recordings(episode([1] * 4)), replace(SPEC, actions=actions), 9).rows
    assert rows.obs["image"][0, :, 0, 0, 0].tolist() == levels
    assert rows.first[0].tolist() == [True] + [False] * (len(levels) - 1)
