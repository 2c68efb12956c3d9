"""A tiny folder of every stored format, and how each is made."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from oneiro.data.formats import own
from oneiro.deploy.runtime import files
from oneiro.envs.archive import archive
from oneiro.runs import storage
from tests.compatibility import readings

STORED = Path(__file__).with_name("stored")
"""`NAME-VERSION/` holds a sample, and `NAME-VERSION.json` how it was made and what was read from it then."""


class Sample(NamedTuple):
    version: int
    """The one that oneiro writes now."""
    command: str
    read: Callable[[Path, Any], dict[str, Any]]
    observations: Any = None


_ANGLES = [[1, 0, 0], [0.6, 0.8, -3], [-0.8, 0.6, 5], [0, -1, 1]]
_POLES = [[0, 0, 0, 0], [0.5, -1, 0.1, 1], [-1, 2, -0.2, -2], [2, 0.5, 0.15, -1]]
_BRIEFLY = "trainer.eval_every=null trainer.eval_episodes=2 trainer.precision=float32"
_PPO = "env=Pendulum-v1 env.time_limit=10 algo.lanes=2 algo.rollout_length=8 algo.epochs=1 algo.hidden=[4]"
_PPO += " algo.learning_rate=0.05 trainer.eval_episodes=2 trainer.precision=float32"
_GOAL = "goal.episodes=3 goal.at_least.mean_return=-200"

SAMPLES = {
    "ppo": Sample(
        storage.FORMAT,
        f"train ppo {_PPO} {_GOAL} steps=32 trainer.eval_every=16",
        readings.of_run_with_critic,
        _ANGLES,
    ),
    "dqn": Sample(
        storage.FORMAT,
        f"train dqn env=compiled:CartPole-v1 steps=64 {_BRIEFLY} algo.lanes=2 algo.rollout_length=8 algo.hidden=[4] "
        "algo.batch_size=4 algo.random_steps=16 algo.capacity=200 algo.prioritised=true",
        readings.of_run_with_critic,
        _POLES,
    ),
    "dreamer-v3": Sample(
        storage.FORMAT,
        f"train dreamer-v3 env=CartPole-v1 steps=2100 {_BRIEFLY} algo.lanes=2 algo.units=4 algo.recurrent_units=8 "
        "algo.variables=2 algo.classes=4 algo.batch_size=2 algo.sequence_length=4 algo.horizon=2 algo.train_ratio=2 "
        "algo.capacity=200 algo.learning_rate=0.01",
        readings.of_run_with_model,
        _POLES,
    ),
    "archive": Sample(
        archive.FORMAT,
        f"train go-explore env=FrozenLake-v1 env.kwargs.is_slippery=false steps=600 {_BRIEFLY} algo.lanes=2 "
        "algo.explore_length=10 algo.persistence=0.3 algo.longest=40",
        readings.of_run,
        [0] * 8,
    ),
    "sweep": Sample(storage.FORMAT, f"sweep ppo {_PPO} steps=16 trainer.eval_every=null seed=0,1", readings.of_sweep),
    "dataset": Sample(own.VERSION, "record random --env CartPole-v1 --episodes 2 --max-steps 16", readings.of_dataset),
    "bc": Sample(
        storage.FORMAT,
        f"train bc data=dataset-{own.VERSION} data.validation=0 steps=4 {_BRIEFLY} algo.hidden=[4] algo.batch_size=4",
        readings.of_run,
        _POLES,
    ),
    **{
        f"bundle-{runtime}": Sample(
            files.VERSION, f"export ppo-{storage.FORMAT} --format {runtime} --episodes 1", readings.of_bundle, _ANGLES
        )
        for runtime in ("numpy", "onnx", "stablehlo")
    },
    "bundle-model": Sample(
        files.VERSION,
        f"export dreamer-v3-{storage.FORMAT} --part world-model --episodes 1",
        readings.of_bundle_with_model,
        _POLES,
    ),
}


def stored(*names):
    """Return the folders of these samples, or of all, in every version that there has been."""
    folders = (path for path in sorted(STORED.glob("*-*")) if path.is_dir())
    return [folder.name for folder in folders if not names or name_of(folder.name) in names]


def name_of(folder):
    return folder.rpartition("-")[0]


def note_of(folder):
    return json.loads((STORED / f"{folder}.json").read_text(encoding="utf-8"))


def missing():
    return [name for name, sample in SAMPLES.items() if f"{name}-{sample.version}" not in stored()]


def add(name, scratch):
    """Make a sample in an empty folder, beside copies of those that it may be made from, and store it."""
    sample = SAMPLES[name]
    shutil.copytree(STORED, scratch, dirs_exist_ok=True)
    made = scratch / f"{name}-{sample.version}"
    subprocess.run(
        [sys.executable, "-m", "oneiro", *sample.command.split(), "--out", made.name], cwd=scratch, check=True
    )
    _trim(made)
    note = {"command": sample.command, "observations": sample.observations}
    note["read"] = sample.read(made, sample.observations)
    (STORED / f"{made.name}.json").write_text(json.dumps(note) + "\n", encoding="utf-8")
    shutil.copytree(made, STORED / made.name, ignore=shutil.ignore_patterns(".lock", "media"))


def _trim(made):
    """Leave out the untrained checkpoints, for their size, and whatever names the maker's folders."""
    for path in (*made.rglob("run.json"), *made.rglob("config.yaml")):
        path.write_text(path.read_text(encoding="utf-8").replace(f"{made.parent}/", ""), encoding="utf-8")
    for path in made.rglob("run.json"):
        shutil.rmtree(path.parent / "checkpoints" / "step-0000000000", ignore_errors=True)
        info = json.loads(path.read_text(encoding="utf-8")) | {"command": ["oneiro"], "git_commit": None}
        path.write_text(storage.to_json(info), encoding="utf-8")
