"""PPO, stopped in every way and resumed, equals the undisturbed run bit for bit."""

import signal

import pytest
import safetensors.numpy

import oneiro
from tests.runs import process
from tests.runs.outcome import outcome
from tests.runs.toys import stop_at

STEPS = 3000
SETTINGS = {
    "seed": 3,
    "steps": STEPS,
    "algo": {"lanes": 4, "rollout_length": 128, "epochs": 2, "hidden": [8], "learning_rate": {"start": 3e-3}},
    "trainer": {"eval_every": 1000, "eval_episodes": 2, "log_every": 700},
    "goal": {"episodes": 2, "actions": "sampled"},
}


@pytest.fixture(scope="module", params=["compiled:CartPole-v1", "CartPole-v1", "LunarLander-v3"])
def whole(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole") / "run"
    return oneiro.train("ppo", env=request.param, out=out, quiet=True, **SETTINGS)


def signal_at(steps, number):
    return lambda progress: signal.raise_signal(number) if progress.steps >= steps else None


def test_a_run_stopped_by_a_callback_and_by_each_signal_resumes_exactly(whole):
    run = oneiro.train(whole.path / "config.yaml", out="run", callbacks=stop_at(1), quiet=True)
    lanes = safetensors.numpy.load_file(max(run.path.glob("checkpoints/*/lanes.safetensors")))
    assert next(value for name, value in lanes.items() if name.endswith("elapsed")).any(), "stopped mid-episode"
    for steps, number in ((1200, signal.SIGINT), (2200, signal.SIGTERM)):
        with pytest.raises(oneiro.Interrupted, match="oneiro resume run"):
            oneiro.resume(run, callbacks=signal_at(steps, number), quiet=True)
        assert run.status == "interrupted"
        assert steps <= run.steps < STEPS
    assert outcome(oneiro.resume(run, quiet=True)) == outcome(whole)


def test_a_run_extended_to_its_horizon_equals_one_that_went_straight_there(whole):
    oneiro.train(whole.path / "config.yaml", steps=1, trainer={"horizon": STEPS}, out="run", quiet=True)
    assert outcome(oneiro.resume("run", steps=STEPS, quiet=True)) == outcome(whole)


def test_a_run_killed_halfway_through_a_save_resumes_exactly(whole):
    killed = process.finish(
        "train", whole.path / "config.yaml", "--out", "run", signal=signal.SIGKILL, halfway_through="lanes.safetensors"
    )
    assert killed.returncode == -signal.SIGKILL
    assert oneiro.load("run").status == "killed"
    with pytest.warns(oneiro.OneiroWarning, match="ended while it was saving"):
        assert outcome(oneiro.resume("run", quiet=True)) == outcome(whole)


def test_the_loaded_agent_repeats_an_episode_of_the_evidence(whole):
    episode = whole.evidence["episodes"][1]
    agent, env = oneiro.load(whole.path).agent(deterministic=False), oneiro.make_env(whole.evidence["env"])
    agent.reset(episode["seed"])
    obs, rewards, ended = env.reset(seed=episode["seed"])[0], [], [False]
    while not any(ended):
        obs, reward, *ended, _ = env.step(agent.act(obs))
        rewards.append(reward)
    assert (len(rewards), sum(rewards)) == (episode["length"], pytest.approx(episode["return"]))


@pytest.mark.parametrize("whole", ["CartPole-v1"], indirect=True)
def test_training_past_a_schedules_horizon_says_so_and_can_be_repeated(whole):
    oneiro.train(whole.path / "config.yaml", steps=600, out="run", quiet=True)
    with pytest.warns(oneiro.OneiroWarning, match=r"past step 600, the schedule of .*algo\.learning_rate"):
        oneiro.resume("run", steps=1500, quiet=True)
    assert outcome(oneiro.train("run/config.yaml", out="again", quiet=True)) == outcome("run")
