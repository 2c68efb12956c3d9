"""Runs, datasets, bundles and sweeps of every format version keep opening. Tests work on copies."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

import oneiro
from oneiro import OneiroError
from oneiro.runs.run import files_of
from tests.cli.conftest import oneiro as command  # noqa: F401
from tests.compatibility.samples import SAMPLES, STORED, missing, name_of, note_of, stored

RUNS = ("ppo", "dqn", "dreamer-v3", "archive")
BUNDLES = ("bundle-numpy", "bundle-onnx", "bundle-stablehlo")


def each(*names, long=()):
    folders = [pytest.param(x, marks=[pytest.mark.long] * (name_of(x) in long)) for x in stored(*names)]
    return pytest.mark.parametrize("folder", folders)


def copy(folder):
    return Path(shutil.copytree(STORED / folder, folder))


def current(name):
    return copy(f"{name}-{SAMPLES[name].version}")


def to_rounding(values):
    """Another processor may round differently."""
    return jax.tree.map(lambda x: pytest.approx(x, rel=1e-3, abs=1e-4) if isinstance(x, float) else x, values)


def test_the_current_version_of_every_format_has_a_sample():
    assert missing() == [], "add them with `python -m tests.compatibility.record`, and keep the older ones"


def test_the_samples_are_small_and_name_no_folder_of_their_maker():
    paths = [*STORED.glob("*.json"), *(path for folder in stored() for path in (STORED / folder).rglob("*"))]
    contents = {path: path.read_bytes() for path in paths if path.is_file()}
    local = re.compile(rb"""["' ](/(home|Users|root|tmp|var|work)/|[A-Z]:\\\\)""")
    assert [path for path, content in contents.items() if local.search(content)] == []
    assert sum(map(len, contents.values())) < 2**20


@each()
def test_a_sample_gives_what_it_gave_when_it_was_made(folder):
    note = note_of(folder)
    assert SAMPLES[name_of(folder)].read(copy(folder), note["observations"]) == to_rounding(note["read"])


@each(*RUNS, *BUNDLES)
def test_a_sample_is_shown(command, folder):  # noqa: F811
    result = command(f"show {copy(folder)}")
    assert (result.status, result.err) == (0, "")
    assert "mean return" in result.out


@each("ppo", "archive")
def test_a_run_plays_the_episodes_of_its_evidence_again(folder):
    run = oneiro.load(copy(folder))
    assert oneiro.evaluate(run).returns == to_rounding([episode["return"] for episode in run.evidence["episodes"]])


@each(*RUNS, long=["dreamer-v3"])
def test_a_run_goes_on_from_its_checkpoint(folder):
    run = oneiro.load(copy(folder))
    before, rows = files_of(run).checkpoint("latest"), run.metrics()
    resumed = oneiro.resume(run, steps=run.steps + 1, quiet=True)  # Starting new episodes would warn, and so fail.
    after = files_of(resumed).checkpoint("latest")
    assert (resumed.status, resumed.metrics()[: len(rows)]) == ("finished", rows)
    assert after.ledger.steps > before.ledger.steps
    assert before.replay is None or after.replay.written > before.replay.written > 0


@each("bc")
def test_a_run_on_recordings_is_shown_and_goes_on(command, folder):  # noqa: F811
    run = oneiro.load(copy(folder))
    copy(run.config["data"]["path"])
    assert f"finished at step {run.steps}" in command(f"show {folder}").out
    before = run.steps
    with pytest.warns(UserWarning, match="stays at its end"):
        assert oneiro.resume(run, steps=before + 1, quiet=True).steps > before


@each("dataset")
def test_a_dataset_repeats_from_its_seeds_and_takes_more_episodes(command, folder):  # noqa: F811
    assert command(f"data verify {copy(folder)} --reexecute").status == 0
    assert command(f"{note_of(folder)['command']} --out {folder}").status == 0
    assert len(oneiro.open_dataset(folder)) == 2 * len(note_of(folder)["read"]["episodes"])


@each(*BUNDLES)
def test_a_bundle_plays_as_its_original_did(folder):
    bundle = oneiro.open_bundle(copy(folder))
    assert bundle.evaluate().mean_return == to_rounding(bundle.manifest["evidence"]["original"]["mean_return"])


@each(*BUNDLES)
def test_a_bundles_own_example_runs(folder):
    ran = subprocess.run([sys.executable, copy(folder) / "example.py"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert np.isfinite(float(ran.stdout.removeprefix("return")))


@each("bundle-model")
def test_a_models_own_example_imagines(folder):
    ran = subprocess.run([sys.executable, copy(folder) / "example.py"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert [line.split()[0] for line in ran.stdout.splitlines()[:4]] == ["reward"] * 3 + ["observation"]


@each("sweep")
def test_repeating_a_sweep_finds_its_trials_finished(command, folder):  # noqa: F811
    written = {path: path.stat().st_mtime_ns for path in copy(folder).glob("*/run.json")}
    result = command(f"{note_of(folder)['command']} --out {folder} --json")
    assert (result.status, result.data["finished"]) == (0, len(written))
    assert {path: path.stat().st_mtime_ns for path in Path(folder).glob("*/run.json")} == written


@pytest.mark.parametrize(
    ("name", "file", "key", "line"),
    [
        ("ppo", "run.json", "format", "show {}"),
        ("ppo", "evidence.json", "format", "show {}"),
        ("ppo", "checkpoints/*/manifest.json", "format", "eval {}"),
        ("sweep", "sweep.json", "format", SAMPLES["sweep"].command + " --out {}"),
        ("dataset", "oneiro.json", "format", "data info {}"),
        ("bundle-numpy", "manifest.json", "version", "show {}"),
    ],
    ids=["run", "evidence", "checkpoint", "sweep", "dataset", "bundle"],
)
def test_a_newer_version_says_to_upgrade(command, name, file, key, line):  # noqa: F811
    path = max((folder := current(name)).glob(file))
    values = json.loads(path.read_text())
    assert values[key] == SAMPLES[name].version
    path.write_text(json.dumps(values | {key: values[key] + 1}))
    result = command(line.format(folder))
    assert (result.status, result.err.split()[-2:]) == (2, ["upgrade", "oneiro"])


def test_a_newer_archive_says_to_upgrade():
    path = max((folder := current("archive")).glob("checkpoints/*/archive.safetensors"))
    arrays, manifest = safetensors.numpy.load(path.read_bytes()), path.with_name("manifest.json")
    assert arrays["format"] == SAMPLES["archive"].version
    old = hashlib.sha256(path.read_bytes()).hexdigest()
    path.write_bytes(safetensors.numpy.save(arrays | {"format": np.array(arrays["format"] + 1)}))
    manifest.write_text(manifest.read_text().replace(old, hashlib.sha256(path.read_bytes()).hexdigest()))
    with pytest.raises(OneiroError, match="upgrade oneiro"):
        oneiro.resume(folder, steps=10_000, quiet=True)
