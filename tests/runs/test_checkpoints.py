"""Damaged, foreign and newer checkpoints."""

import shutil

import pytest

import oneiro
from tests.runs.outcome import contents, edit_json, outcome

NEWEST, BEST = "checkpoints/step-0000000060", "checkpoints/step-0000000020"


def flip_last_bit(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


DAMAGE = {
    "a flipped bit": lambda path: flip_last_bit(path / "state.safetensors"),
    "an empty file": lambda path: (path / "lanes.safetensors").write_bytes(b""),
    "a lost file": lambda path: (path / "state.safetensors").unlink(),
    "half a manifest": lambda path: (path / "manifest.json").write_text('{"format": 1, "sha'),
    "a senseless ledger": lambda path: edit_json(path / "manifest.json", lambda m: m.update(ledger=[1])),
    "another step's manifest": lambda path: edit_json(path / "manifest.json", lambda m: m["ledger"].update(steps=5)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_newest_checkpoint_is_made_again_from_the_one_before(run, original, damage):
    DAMAGE[damage](run / NEWEST)
    with pytest.warns(oneiro.OneiroWarning, match="step-0000000060.*using another checkpoint"):
        assert outcome(oneiro.resume(run, quiet=True)) == outcome(original)


def test_a_damaged_older_checkpoint_does_not_hinder_training(run):
    DAMAGE["a senseless ledger"](run / "checkpoints/step-0000000050")
    assert oneiro.resume(run, steps=70, quiet=True).mean_return == 8


def test_a_damaged_best_checkpoint_gives_way_to_the_latest(run):
    flip_last_bit(run / BEST / "state.safetensors")
    with pytest.warns(oneiro.OneiroWarning, match="does not match its hash"):
        assert oneiro.load(run).agent().act([0.5]) == 3


@pytest.mark.parametrize("harm", [shutil.rmtree, DAMAGE["a flipped bit"]], ids=["lost", "damaged"])
@pytest.mark.filterwarnings("ignore::oneiro.OneiroWarning")
def test_a_run_with_no_whole_checkpoint_is_not_silently_started_again(run, harm):
    for path in (run / "checkpoints").iterdir():
        harm(path)
    before = contents(run)
    with pytest.raises(oneiro.OneiroError, match="holds no whole checkpoint"):
        oneiro.resume(run, steps=100)
    assert contents(run) == before


@pytest.mark.parametrize("name", ["run.json", "evidence.json", f"{NEWEST}/manifest.json"])
def test_a_newer_format_is_refused_and_left_alone(run, name):
    (run / name).write_text('{"format": 2}')
    before = contents(run)
    with pytest.raises(oneiro.OneiroError, match=r"(?s)has format 2.*upgrade oneiro"):
        oneiro.resume(run)
    assert contents(run) == before


def test_a_checkpoint_is_only_safetensors_and_json(run):
    assert {path.name for path in (run / NEWEST).iterdir()} == {
        "manifest.json",
        "state.safetensors",
        "lanes.safetensors",
    }
