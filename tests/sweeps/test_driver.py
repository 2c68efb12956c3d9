import json
import shutil
from pathlib import Path

import pytest

import oneiro
from oneiro import Interrupted, OneiroError
from oneiro.runs.evidence import verify
from oneiro.sweeps.manifest import read_manifest
from oneiro.sweeps.store import Bucket, Folder
from tests.runs import toys
from tests.runs.outcome import outcome
from tests.sweeps.here import TOY, Here, sweep


def test_every_trial_is_the_run_that_train_makes():
    report = sweep(f"{TOY} algo.script=[3],[1,8] seed=2")
    assert [(trial.name, trial.mean_return) for trial in report.trials] == [("000-script=3", 3), ("001-script=1,8", 8)]
    alone = toys.train(steps=40, seed=2, algo={"script": [1, 8]}, trainer={"eval_episodes": 1})
    assert outcome(report.runs[1]) == outcome(alone)
    assert verify(report.runs[0])[1] == []
    assert read_manifest(Path("sweep")).trials == report.trials


def test_a_rerun_trains_only_what_is_unfinished_new_or_gone():
    with pytest.raises(Interrupted, match="2 of 3 trials in sweep have ended"):
        sweep(f"{TOY} seed=0..2", Here(most=2))
    assert [trial.status for trial in read_manifest(Path("sweep")).trials] == ["finished", "finished", "planned"]
    shutil.rmtree("sweep/001-seed=1")
    assert sweep(f"{TOY} seed=0..3", again := Here()).counts["finished"] == 4
    assert again.names == ["001-seed=1", "002-seed=2", "003-seed=3"]
    assert sweep(f"{TOY} seed=0..3", Here(most=0)).counts["finished"] == 4
    for words, message in (
        (f"{TOY} seed=0..3 algo.lanes=4", "algo.lanes is unset and not 4"),
        (f"{TOY} seed=0..2", "seed is 3"),
    ):
        with pytest.raises(OneiroError, match=message):
            sweep(words)
    with pytest.raises(OneiroError, match=r'recipe\.algo\.name is "toy" and not "ppo"'):
        sweep(f"{TOY} seed=0..3", recipe="ppo")
    with Folder(Path("sweep")).hold(), pytest.raises(OneiroError, match="another process is running"):
        sweep(f"{TOY} seed=0..3")


@pytest.mark.parametrize(
    ("words", "recipe", "message"),
    [
        (f"{TOY} algo.lanes=2,0", "toy", r"algo.lanes cannot be 0 \(algo.lanes=0\)"),
        (f"{TOY} algo.lanes=2,null", "toy", r"\(algo.lanes=null\)"),
        (f"{TOY} algo.lane=2,4", "toy", "did you mean algo.lanes"),
        (f"env={toys.ECHO},compiled:CartPol-v1", "toy", "did you mean compiled:CartPole-v1"),
        (f"{TOY} algo=toy,td3", "toy", "td3 takes only continuous"),
    ],
)
def test_a_mistake_in_the_last_trial_stops_the_first_from_starting(words, recipe, message):
    with pytest.raises(OneiroError, match=message):
        sweep(words, Here(most=0), recipe=recipe)
    assert not Path("sweep").exists()


def test_a_folder_that_holds_something_else_is_left_alone():
    Path("sweep").mkdir()
    Path("sweep/notes.txt").write_text("mine")
    with pytest.raises(OneiroError, match="neither empty nor a sweep"):
        sweep(TOY)
    Path("sweep/sweep.json").write_text(json.dumps({"format": 1, "trials": [{"name": "../up", "settings": {}}]}))
    with pytest.raises(OneiroError, match=r"sweep\.json cannot be read"):
        sweep(TOY)
    assert {path.name for path in Path("sweep").iterdir()} == {"notes.txt", "sweep.json"}


def test_a_failing_trial_is_recorded_and_tried_again_while_the_others_finish():
    words = f"{TOY} algo.fault=loss,code,null"
    loss, code, sound = sweep(words).trials
    assert (loss.status, code.status, sound.status) == ("failed", "failed", "finished")
    assert "loss/total became nan" in loss.error
    assert "ZeroDivisionError: a slip in the algorithm" in code.error
    sweep(words, again := Here())
    assert again.names == [loss.name, code.name]


def test_evidence_can_be_left_to_another_job():
    apart = sweep(TOY, pool := Here(), eval_cpus=1)
    assert [(job["pause_at"], job["evaluating"]) for job in pool.trained] == [(1, False), (None, True)]
    assert outcome(apart.runs[0]) == outcome(sweep(TOY, out="whole").runs[0])


def test_a_run_in_object_storage_goes_on_from_the_last_checkpoint_that_arrived_whole(monkeypatch):
    pytest.importorskip("pyarrow")
    words, upload = f"{TOY} trainer.checkpoint_every=10 trainer.keep=2", Bucket.upload

    def upload_until_the_line_breaks(bucket, path, name):
        if name.endswith("30/manifest.json"):
            raise SystemExit
        upload(bucket, path, name)

    with monkeypatch.context() as patch:
        patch.setattr(Bucket, "upload", upload_until_the_line_breaks)
        assert sweep(words, out=Path("bucket").absolute().as_uri()).counts["failed"] == 1
    with pytest.warns(oneiro.OneiroWarning, match="30/manifest.json cannot be read"):
        sweep(words, out=Path("bucket").absolute().as_uri())
    assert outcome("bucket/000") == outcome(sweep(words).runs[0])
    assert sorted(path.name for path in Path("bucket/000/checkpoints").iterdir()) == [
        "step-0000000030",
        "step-0000000040",
    ]


def test_a_random_search_names_its_best_by_periodic_evaluation():
    report = sweep(f"{TOY} env.kwargs.bonus=0..99", search="random", trials=3)
    most = max(trial.settings["env.kwargs.bonus"] for trial in report.trials)
    assert (report.best["settings"], report.best["score"]) == ({"env.kwargs.bonus": most}, 7 + most)
