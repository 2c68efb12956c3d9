import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
from gymnasium.error import ResetNeeded

import oneiro
from oneiro.checks import check_env
from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings
from oneiro.envs.suites.bsuite import SUITE
from oneiro.envs.suites.bsuite_log import _LOGGED
from oneiro.runs.recipe import resolve
from oneiro.runs.sheets import load_sheet, overlay
from tests.runs.outcome import outcome

bsuite = pytest.importorskip("bsuite")
pandas = pytest.importorskip("pandas")

EXPERIMENTS = sorted(bsuite.bsuite.EXPERIMENT_NAME_TO_ENVIRONMENT)
QUICK = {"algo": {"lanes": 4, "rollout_length": 128, "epochs": 1}, "quiet": True}


@pytest.fixture(autouse=True)
def _small_digits_and_no_downloads(monkeypatch, tmp_path):
    """Ten pictures, each filled with its label."""
    labels = bytes(range(10))
    for part in ("train", "t10k"):
        pictures = struct.pack(">IIII", 2051, 10, 28, 28) + np.arange(10, dtype=np.uint8).repeat(28 * 28).tobytes()
        Path(f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(pictures))
        Path(f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(struct.pack(">II", 2049, 10) + labels))
    monkeypatch.setenv("ONEIRO_MNIST", str(tmp_path))
    monkeypatch.setattr(bsuite.utils.datasets, "urlretrieve", lambda *_: pytest.fail("a download was tried"))


def episode(env, seed, actions):
    rows, rng, ended = [env.reset(seed=seed)[0].tolist()], np.random.default_rng(actions), False
    while not ended:
        obs, reward, ended, _, counters = env.step(rng.integers(env.action_space.n))
        rows.append((obs.tolist(), reward, counters))
    return rows


def test_all_468_settings_start_and_a_bare_name_is_the_first():
    settings = [name for name in SUITE.names() if "/" in name]
    assert (len(settings), len(SUITE.names())) == (468, 468 + 23)
    for name in settings:
        env = SUITE.make(name)
        assert env.reset(seed=0)[0] in env.observation_space
        assert env.step(0)[0] in env.observation_space
    assert [SUITE.make(name).observation_space.shape for name in ("deep_sea", "deep_sea/1")] == [(10, 10), (12, 12)]


@pytest.mark.parametrize("name", ["bandit/0", "catch_noise/19", "umbrella_length/9"])
def test_a_setting_conforms(name):
    check_env(f"bsuite:{name}", rows=40)


@pytest.mark.long
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_conforms(name):
    check_env(f"bsuite:{name}", rows=120)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_episode_follows_from_its_seed_alone(name):
    used, fresh = SUITE.make(name), SUITE.make(name)
    episode(used, 1, 1)
    assert [episode(used, seed, seed) for seed in (2, 3)] == [episode(fresh, seed, seed) for seed in (3, 2)][::-1]


@pytest.mark.parametrize("name", ["bandit/3", "bandit_scale/14", "deep_sea/2", "discounting_chain/7"])
def test_a_task_that_its_setting_fixes_is_bsuites_own_under_every_seed(name):
    env, original = SUITE.make(name), bsuite.load_from_id(name)
    for seed in range(30):
        rows, rng = episode(env, seed, seed), np.random.default_rng(seed)
        assert rows[0] == original.reset().observation.tolist()
        steps = [original.step(rng.integers(env.action_space.n)) for _ in rows[1:]]
        assert [row[:2] for row in rows[1:]] == [(step.observation.tolist(), step.reward) for step in steps]
        assert steps[-1].last()


def test_seeds_vary_what_bsuite_would_fix_at_0_and_the_noise_has_its_scale():
    memory, noisy = SUITE.make("memory_len/0"), SUITE.make("bandit_noise/12")
    assert np.mean([memory.reset(seed=seed)[0][0, 2] for seed in range(400)]) == pytest.approx(0, abs=0.15)
    assert np.std([episode(noisy, seed, 0)[1][1] for seed in range(400)]) == pytest.approx(3, rel=0.1)


def test_mnist_pays_for_the_label_and_names_the_remedy_for_missing_or_damaged_files(monkeypatch, tmp_path):
    Path("train-images-idx3-ubyte.gz").rename("kept")
    with pytest.raises(oneiro.OneiroError, match=r"has no train-images-idx3-ubyte.gz\nset ONEIRO_MNIST"):
        oneiro.make_env("bsuite:mnist")
    Path("train-images-idx3-ubyte.gz").write_text("<html>")
    with pytest.raises(oneiro.OneiroError, match="is damaged"):
        oneiro.make_env("bsuite:mnist")
    Path("kept").replace("train-images-idx3-ubyte.gz")
    env = oneiro.make_env("bsuite:mnist")
    for mistake, reward in [(0, 1), (1, -1)]:
        label = round(env.reset(seed=4)[0][0, 0] * 255)
        assert env.step((label + mistake) % 10)[1:3] == (reward, True)


@pytest.mark.parametrize(
    ("overrides", "budget"),
    [
        ({}, (None, 10_000)),
        ({"env": "bsuite:cartpole_noise/3"}, (None, 1000)),
        ({"steps": 500}, (500, None)),
        ({"episodes": 7}, (None, 7)),
    ],
)
def test_without_another_budget_a_setting_has_its_own(overrides, budget):
    recipe = resolve(overlay(load_sheet("recipe", "dreamer-v3-bsuite"), overrides))
    assert (recipe.steps, recipe.episodes) == budget


@pytest.mark.parametrize(
    "name",
    ["bandit/1", "catch_noise/9", "cartpole_swingup/3", "cartpole_scale/0", "deep_sea_stochastic/0", "memory_size/2"],
)
def test_the_log_equals_the_one_that_bsuite_writes_of_the_same_episodes(name, tmp_path):
    original, rng = bsuite.load_and_record_to_csv(name, "theirs"), np.random.default_rng(0)
    noisy = original._env
    chance = noisy._rng = original.raw_env._rng = np.random.RandomState()
    with open_env(EnvSettings(id=f"bsuite:{name}"), None, 1) as env:
        env.watch = SUITE.training_log(name, tmp_path, {})
        step = env.reset(np.array([0]))
        for _ in range(3 if "swingup" in name else 26):
            chance.seed(step.extras["seed"][0])
            original.reset()
            while not step.last[0]:
                action = rng.integers(original.action_spec().num_values)
                step = env.step({"action": np.array([action])})
                original.step(action)
            step = env.step({"action": np.array([0])})
    (theirs,) = Path("theirs").iterdir()
    pandas.testing.assert_frame_equal(
        pandas.read_csv(tmp_path / "bsuite" / theirs.name), pandas.read_csv(theirs), check_dtype=False
    )


def test_rows_are_logged_at_the_episodes_that_bsuite_logs():
    theirs = {episode for episode in range(1, 10_001) if bsuite.utils.wrappers._logarithmic_logging(episode)}
    assert theirs == {episode for episode in range(1, 10_001) if episode in _LOGGED}


@pytest.mark.parametrize("name", ["deep_sea/20", "mnist"])
def test_a_large_grid_is_not_taken_for_a_picture(name):
    with open_env(EnvSettings(id=f"bsuite:{name}"), None, 1) as env:
        assert [field.kind for field in env.codec.spec.obs] == ["continuous"]


def test_a_run_stops_at_its_episodes_logs_only_training_and_resumes_exactly():
    from bsuite.logging import csv_load

    settings = QUICK | {"env": "bsuite:catch", "episodes": 200, "trainer": {"eval_every": 500, "eval_episodes": 4}}
    straight = oneiro.train("ppo", out="straight", **settings)
    log = csv_load.load_bsuite("straight/bsuite")[0]
    assert 200 <= straight.metrics()[-1]["episodes"] < 200 + 52  # An advance ends at most 4 × 13 episodes.
    assert log.episode.tolist()[-7:] == [80, 90, 100, 120, 140, 170, 200]
    assert (log.steps == 9 * log.episode).all()
    assert (log.total_regret == log.episode - log.total_return).all()
    first = straight.metrics()[0]
    assert first["bsuite/total_regret"] == pytest.approx(1 - first["episode/return"])

    def crash(progress):
        if progress.episodes > 140:
            raise RuntimeError

    with pytest.raises(RuntimeError):
        oneiro.train("ppo", out="broken", callbacks=crash, **settings)
    name = "bsuite/bsuite_id_-_catch-0.csv"
    Path("broken", name).write_text("rows that were written after the checkpoint")
    oneiro.resume("broken", quiet=True)
    assert Path("broken", name).read_text() == Path("straight", name).read_text()
    assert outcome("broken") == outcome("straight")


@pytest.mark.long
def test_bsuite_scores_a_whole_budget_that_was_played_by_workers():
    from bsuite.experiments import summary_analysis
    from bsuite.logging import csv_load

    oneiro.train("ppo", env={"id": "bsuite:bandit/1", "workers": 2}, out="run", **QUICK)
    log = csv_load.load_bsuite("run/bsuite")[0]
    (score,) = summary_analysis.bsuite_score(log).itertuples()
    assert (log.episode.max(), score.finished) == (10_000, True)
    assert score.score == pytest.approx(max(0, 2 * log.total_return.max() / 10_000 - 1))


def test_a_wrong_action_and_a_step_outside_an_episode_are_refused():
    env = oneiro.make_env("bsuite:cartpole")
    with pytest.raises(ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    for action in (-1, 3):
        with pytest.raises(oneiro.OneiroError, match=r"give one from Discrete\(3\)"):
            env.step(action)
    episode(env, 0, 0)
    with pytest.raises(ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [("catch/20", {}, "did you mean bsuite:catch/2"), ("catch", {"rows": 5}, r"unknown setting env\.kwargs\.rows")],
)
def test_mistakes_are_refused(name, kwargs, message):
    with pytest.raises(oneiro.OneiroError, match=message):
        oneiro.make_env(f"bsuite:{name}", **kwargs)
