"""Real processes that train together through `jax.distributed`."""

import json
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import oneiro
from oneiro.checks.offline import record_for
from oneiro.runs.checkpoints import Checkpoints
from oneiro.runs.training import start_run
from oneiro.runs.yaml_files import parse_overrides
from tests.algorithms.quick import QUICK
from tests.runs import toys
from tests.runs.outcome import assert_alike, outcome

ENDLESS = ("train", "toy", f"env={toys.ECHO}", "steps=1e9", "--out", "run")


def as_host(index, count=2):
    return ("--json", f"hosts.count={count}", f"hosts.index={index}", "hosts.coordinator=localhost:7000")


def start_both(start_host, *command):
    return [start_host(*command, *as_host(index)) for index in range(2)]


def answers(hosts, status=0):
    """Return what each printed, once all have ended with this status and without a traceback."""
    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(lambda host: host.communicate(timeout=900), hosts))
    errors = "\n-----\n".join(error for _, error in outputs)
    assert [host.returncode for host in hosts] == [status] * len(hosts), errors
    assert "Traceback" not in errors
    assert "stack trace" not in errors
    return [json.loads(out) for out, _ in outputs]


def alone(name, *words):
    return start_run(name, parse_overrides(list(words)), "alone", (), quiet=True)


def await_training(leader):
    assert any(" steps" in line for line in leader.stderr)


def test_two_processes_train_the_model_that_one_does_and_one_can_use_it(start_host):
    words = ("env=compiled:CartPole-v1", "steps=2500", "trainer.eval_every=null", "trainer.eval_episodes=2")
    hosts = start_both(start_host, "train", "ppo", *words)
    expected = alone("ppo", *words)
    first, second = answers(hosts)
    assert first == second
    assert [path.name for path in Path("runs").iterdir()] == [Path(first["run"]).name]

    run = oneiro.load(first["run"])
    assert_alike(run, expected)
    assert json.loads((run.path / "run.json").read_text())["hosts"] == 2
    assert "hosts" not in (run.path / "config.yaml").read_text()
    assert oneiro.evaluate(run).returns == [episode["return"] for episode in run.evidence["episodes"]]
    assert_alike(*(oneiro.resume(each, steps=3500, quiet=True) for each in (run, expected)))


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ppo", ("env=CartPole-v1", "steps=3000", "algo.memory=gru", "algo.epochs=2")),
        # Once rounding tips one prioritised draw, two runs drift apart, so this has one round of updates and the next
        # draws uniformly.
        ("dqn", ("env=compiled:CartPole-v1", "steps=1900", "trainer.devices=2")),
        ("dqn", ("env=CartPole-v1", "steps=3000", "algo.prioritised=false")),
        (
            "dreamer-v3",
            ("env=compiled:CartPole-v1", "steps=1800", "trainer.replay_gigabytes=1e-2", "algo.capacity=1e5"),
        ),
        ("bc", ("data=data", "steps=30")),
    ],
    ids=["host", "replay on two devices each", "host with replay", "compiled with replay on the host", "data"],
)
def test_two_hosts_learn_as_one_does_and_resume_bit_for_bit(name, words, start_host, tmp_path):
    if "data=data" in words:
        record_for(name, tmp_path / "data")
    third = parse_overrides(list(words))["steps"] // 3
    trainer = (f"trainer.eval_every={third}", f"trainer.checkpoint_every={third}", "trainer.eval_episodes=2")
    given = parse_overrides(list(words))
    sizes = [f"algo.{key}={json.dumps(x)}" for key, x in QUICK.get(name, {}).items() if f"algo.{key}" not in given]
    words = (*words, *trainer, "trainer.keep=9", *sizes)
    answers(start_both(start_host, "train", name, *words, "--out", "whole"))
    assert_alike(oneiro.load("whole"), alone(name, *words))

    checkpoints = Checkpoints(shutil.copytree(tmp_path / "whole", tmp_path / "cut"))
    checkpoints.discard_after(checkpoints.steps()[-2])
    assert 0 < checkpoints.steps()[-1] < oneiro.load("whole").steps
    answers(start_both(start_host, "resume", "cut"))
    assert outcome("cut") == outcome("whole")


@pytest.mark.long
def test_a_stop_on_any_host_saves_and_a_launcher_can_resume_to_a_time_budget(start_host):
    hosts = start_both(start_host, *ENDLESS)
    await_training(hosts[0])
    hosts[1].send_signal(signal.SIGTERM)
    first, second = answers(hosts, 130)
    assert first == second
    assert Checkpoints(Path("run")).steps()[-1] == first["steps"] > 0

    slurm = {"SLURM_JOB_ID": "12", "SLURM_STEP_NODELIST": "localhost", "SLURM_NTASKS": "2"}
    minutes = (Checkpoints(Path("run")).latest().ledger.seconds + 2) / 60
    command = ("resume", "run", f"minutes={minutes}", "hosts=auto", "--json")
    later = answers([start_host(*command, **slurm, SLURM_PROCID=rank, SLURM_LOCALID=rank) for rank in "01"])
    assert later[0] == later[1]
    assert later[0]["steps"] > first["steps"]
    assert json.loads(Path("run/run.json").read_text())["reason"] == "minutes"
    with toys.registered():
        toys.train("alone", steps=10**9, callbacks=toys.stop_at(later[0]["steps"]))
        assert outcome("run")["files"]["lanes.safetensors"] == outcome("alone")["files"]["lanes.safetensors"]


@pytest.mark.long
def test_a_host_that_is_killed_fails_the_run_cleanly(start_host):
    leader, follower = start_both(start_host, "train", "ppo", "env=compiled:CartPole-v1", "steps=1e9", "--out", "run")
    await_training(leader)
    follower.kill()
    (answer,) = answers([leader], 3)
    assert answer["error"].startswith("host 1 has gone")
    assert oneiro.load("run").status == "failed"


@pytest.mark.long
@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (("algo.fault=loss",), 3, "loss/total became nan"),
        (("env=tests.runs.toys:Broken",), 3, "the motor burnt out"),
        (("algo.lanes=3",), 2, "3 lanes cannot be shared evenly by 2 devices"),
    ],
    ids=["on host 0", "in an environment", "refusal"],
)
def test_a_failure_ends_every_host_with_its_cause(words, status, message, start_host):
    env = () if words[0].startswith("env=") else (f"env={toys.ECHO}",)
    for answer in answers(start_both(start_host, "train", "toy", *env, *words), status):
        assert message in answer["error"]


@pytest.mark.long
def test_a_folder_that_a_host_cannot_see_is_refused(start_host, tmp_path):
    (tmp_path / "disk").mkdir()
    own_disk = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs none disk && exec "$@"', "-")
    if subprocess.run([*start_host.inside, *own_disk, "true"]).returncode:
        pytest.skip("nothing can be mounted here")
    command = ("train", "toy", f"env={toys.ECHO}", "--out", "disk/run")
    for answer in answers([start_host(*command, *as_host(0)), start_host(*command, *as_host(1), before=own_disk)], 2):
        assert "host 1 does not see host 0's" in answer["error"]
    assert not list((tmp_path / "disk").iterdir())
