"""On a track whose model knows the rules: the agent goes one place a step, and the arrows two or three."""

import json
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest

import oneiro
from oneiro.core.spec import Field
from oneiro.envs import seeds
from oneiro.player import history
from tests.algorithms.quick import QUICK
from tests.data.toys import dial_episodes, write
from tests.models.toys import Knowing, Oracle, Track, know  # noqa: F401
from tests.player.viewer import viewing


@pytest.fixture
def viewer(know):  # noqa: F811
    with viewing(know()) as viewer:
        viewer.start = places(viewer)[0]
        yield viewer


def places(viewer, side="real"):
    return [record[side] and record[side]["numbers"][0] for record in viewer.records.values()]


def test_it_plays_at_the_chosen_rate_and_goes_on_to_the_next_seed(viewer):
    viewer.say("speed", rate=20)
    viewer.say("play", on=True)
    viewer.wait(0.52)
    assert [(r["seed"], r["elapsed"]) for r in viewer.records.values()] == [(n // 10, n % 10) for n in range(13)]
    assert places(viewer)[:10] == [viewer.start + n for n in range(10)]
    assert viewer.records[9]["last"]
    assert viewer.records[2]["real"]["score"] == 2 * viewer.start + 3


def test_scrubbing_shows_the_past_and_playing_replays_it(viewer):
    viewer.say("step", 5)
    viewer.say("seek", index=2)
    assert viewer.view["pictures"]["real"][0, :, 0].argmax() == viewer.start + 2
    viewer.say("step", 2)
    assert (viewer.state["cursor"], viewer.state["last"]) == (4, 5)
    viewer.say("seek", index=-7)
    assert viewer.state["cursor"] == 0


def test_taking_over_in_the_past_rewinds_the_simulator(viewer):
    viewer.say("step", 5)
    viewer.say("seek", index=2)
    viewer.say("drive", human=True)
    viewer.say("input", keys=["ArrowRight"])
    viewer.say("input", keys=[])  # A tap between two steps still counts.
    viewer.say("step", 2)
    viewer.say("drive", human=False)
    viewer.say("step")
    assert np.diff(places(viewer)).tolist() == [1, 1, 3, 2, 1]
    assert [record["human"] for record in viewer.records.values()] == [False] * 3 + [True] * 2 + [False]


def test_a_fork_dreams_on_from_the_cursor_and_waking_returns_there(viewer):
    viewer.say("step", 4)
    viewer.say("seek", index=2)
    viewer.say("mode", mode="dream")
    viewer.say("step", 2)
    assert places(viewer, "dream") == [None, None, *(viewer.start + n for n in (2, 3, 4))]
    assert (places(viewer)[3:], set(viewer.view["pictures"])) == ([None, None], {"dream"})
    assert viewer.here["dream"]["reward"] == viewer.start + 4
    viewer.say("mode", mode="real")
    viewer.say("step")
    assert (places(viewer), any(places(viewer, "dream"))) == ([viewer.start + n for n in range(4)], False)


def test_side_by_side_the_divergence_is_that_of_the_pictures(viewer, monkeypatch):
    viewer.say("mode", mode="both")
    viewer.say("step")
    assert (viewer.here["divergence"], viewer.view["pictures"]["difference"].any()) == (0, False)
    step = Track.step
    monkeypatch.setattr(Track, "step", lambda self, action: step(self, action + 1))
    viewer.say("step")
    assert places(viewer)[-1] - places(viewer, "dream")[-1] == 1
    assert viewer.here["divergence"] == pytest.approx(200 / 255 * np.sqrt(2 / 16), rel=1e-4)


def test_a_slow_viewer_loses_frames_but_no_history(viewer):
    viewer.acknowledges, before = False, len(viewer.said("view"))
    viewer.say("play", on=True)
    viewer.wait(3)
    assert len(viewer.said("view")) - before <= 2
    viewer.acknowledges = True
    viewer.say("play", on=False)
    assert list(viewer.records) == list(range(viewer.state["last"] + 1))
    assert viewer.state["last"] >= 30


@pytest.mark.parametrize(("limit", "value"), [("MOST_MOMENTS", 5), ("MOST_BYTES", 3000)])
def test_the_history_is_bounded(viewer, monkeypatch, limit, value):
    monkeypatch.setattr(history, limit, value)
    viewer.say("step", 30)
    assert viewer.state["last"] == 30
    assert 1 < len(viewer.records) <= 5


@pytest.mark.parametrize("text", [b"{", b"[]", b'{"type": "seek"}', b'{"type": "speed", "rate": 1e9}', b"\xff"])
def test_a_malformed_message_is_answered_and_changes_nothing(viewer, text):
    viewer.session.hear(text)
    viewer.say("step")
    assert ([error["fatal"] for error in viewer.said("error")], viewer.state["cursor"]) == ([False], 1)


def test_a_clip_has_a_frame_and_a_row_for_each_step(viewer):
    viewer.say("step", 2)
    viewer.say("mode", mode="dream")
    viewer.say("step", 2)
    viewer.say("save", steps=4, times=2)
    assert [saved["video"] for saved in viewer.said("saved")] == ["clip-1.mp4", "clip-2.mp4"]
    with av.open("known/media/clip-1.mp4") as video:
        assert len(list(video.decode())) == 4
    rows = json.loads(Path("known/media/clip-1.json").read_text())["steps"]
    assert [row["action"] for row in rows] == [[1]] * 4
    assert [(row["real"] or row["dream"])["reward"] for row in rows] == [viewer.start + n for n in (1, 2, 3, 4)]


def test_a_recording_of_play_can_be_cloned(viewer):
    viewer.say("record", on=True)
    viewer.say("input", keys=["ArrowRight"])
    viewer.say("step", 7)
    viewer.say("record", on=False)
    whole, cut = oneiro.open_dataset("known/recordings")
    assert (whole.steps, whole.terminated, cut.steps, cut.truncated, viewer.state["recorded"]) == (4, True, 2, True, 2)
    assert (whole.actions == 3).all()
    assert min(whole.seed, cut.seed) >= seeds.RECORDING
    viewer.say("input", keys=[])
    viewer.say("record", on=True)
    viewer.say("step")
    viewer.say("record", on=False)
    assert viewer.state["recorded"] == 2  # Nobody played that one.
    clone = oneiro.train(
        "bc",
        data="known/recordings",
        steps=100,
        algo={"hidden": [8], "inputs": "n*", "learning_rate": 0.01},
        quiet=True,
    )
    assert clone.agent().act(Track().reset()[0]) == pytest.approx([3], abs=0.3)


def test_a_simulator_that_cannot_be_rewound_starts_again_and_says_so(viewer, monkeypatch):
    viewer.say("step", 3)
    viewer.say("seek", index=2)
    viewer.say("drive", human=True)
    step = Track.step
    monkeypatch.setattr(Track, "step", lambda self, action: step(self, action + 1))
    viewer.say("step")
    assert "does not repeat an episode" in viewer.said("notice")[0]["text"]
    assert viewer.here["elapsed"] == 0


def test_a_model_without_its_simulator_or_its_decoder_offers_what_it_can(know):  # noqa: F811
    with viewing(know(env=lambda: Track()).path) as viewer:
        viewer.say("step", 2)
        assert (viewer.hello["modes"], np.diff(places(viewer, "dream")).tolist()) == (["dream"], [1, 1])
    with viewing(know("blind", algo={"decodes": False})) as viewer:
        viewer.say("mode", mode="both")
        viewer.say("step", 3)
        assert viewer.hello["modes"] == ["real", "both"]
        assert viewer.here["dream"]["reward"] == viewer.here["real"]["reward"]


class Coded(Knowing):
    """Its own action is a code, which moves that many places."""

    def step(self, state, action, noise):
        return {"place": state["place"] + action["code"]}, 0 * state["place"], 0 * state["place"]


def test_a_model_with_latent_actions_is_driven_by_the_digits_alone(know, monkeypatch):  # noqa: F811
    run, code = know(), (Field("code", "discrete", (), (4,)),)
    monkeypatch.setattr(Oracle, "world_model", lambda _, s: Coded(replace(s.model.spec, action=code, actions="latent")))
    with viewing(run) as viewer:
        viewer.say("step")
        viewer.say("mode", mode="dream")
        viewer.say("input", keys=["Digit4"])
        viewer.say("step", 2)
        viewer.say("save", steps=2)
        assert (viewer.hello["modes"], np.diff(places(viewer, "dream")[1:]).tolist()) == (["real", "dream"], [3, 3])
        assert [row["action"] for row in json.loads(Path("known/media/clip-1.json").read_text())["steps"]] == [
            {"code": 3}
        ] * 2
        viewer.say("mode", mode="real")
        assert not viewer.state["human"]


def test_a_seed_plays_the_episode_of_the_evidence_and_the_panels_fit_the_agent():
    run = oneiro.train("cartpole", steps=1000, goal={"episodes": 3}, quiet=True)
    with viewing(run) as viewer:
        assert (viewer.hello["panels"], viewer.hello["waits"]) == (["actions", "value", "saliency"], True)
        viewer.say("restart", seed=2)
        viewer.say("panels", saliency="gradient")
        viewer.say("step", run.evidence["episodes"][2]["length"])
        assert viewer.here["last"]
        assert viewer.view["pictures"]["real"].shape == (400, 600, 3)
        assert [row["label"] for row in viewer.view["actions"]] == ["left", "right"]
        assert sum(row["probability"] for row in viewer.view["actions"]) == pytest.approx(1, abs=1e-5)
        assert max(viewer.view["saliency_numbers"]) == 1


@pytest.mark.long
def test_a_model_of_recordings_plays_beside_them_only_if_they_are_served():
    data = write("data", dial_episodes(10))
    run = oneiro.train("dreamer-v3", data=data, steps=1, algo=QUICK["dreamer-v3"], quiet=True)
    with viewing(run, root=Path.cwd()) as viewer:
        viewer.say("panels", seen=True, features=True, latent=True)
        viewer.say("step", 5)
        assert (viewer.hello["world"], viewer.state["mode"], viewer.here["last"]) == ("recordings", "both", True)
        assert set(viewer.view["pictures"]) == {"real", "dream", "difference", "seen", "features/0", "features/1"}
        assert len(viewer.view["latent"]) == 12
        viewer.say("seek", index=3)
        viewer.say("drive", human=True)
        viewer.say("step")
        assert (viewer.state["mode"], viewer.here["real"], viewer.here["human"]) == ("dream", None, True)
    with viewing(run) as viewer:
        assert viewer.hello["modes"] == ["dream"]
        assert "outside the folder" in viewer.said("notice")[0]["text"]
