"""What `train` and `resume` accept and refuse."""

import json
import shutil
import signal
import threading
from pathlib import Path

import gymnasium
import jax
import pytest

import oneiro
from tests.runs import process, toys
from tests.runs.outcome import contents, outcome


def test_a_run_has_the_documented_files(run):
    names = {path.name for path in run.iterdir()} - {".lock"}
    assert names == {"config.yaml", "run.json", "metrics.jsonl", "checkpoints", "evidence.json", "media"}
    info = json.loads((run / "run.json").read_text())
    assert (info["format"], info["status"], info["steps"], info["devices"]) == (1, "finished", 60, ["cpu"])
    assert info["versions"]["jax"] == jax.__version__


def test_a_runs_config_repeats_it_and_another_seed_does_not(original):
    assert outcome(oneiro.train(original / "config.yaml", quiet=True)) == outcome(original)
    other = outcome(oneiro.train(original / "config.yaml", seed=1, quiet=True))
    assert all(content != outcome(original)["files"][name] for name, content in other["files"].items())


def test_a_moved_run_and_its_copy_go_on_alike_and_apart(run):
    copy, moved = shutil.copytree(run, Path("a folder/kopié")), run.rename("moved")
    extended = outcome(oneiro.resume(copy, steps=80, quiet=True))
    assert oneiro.load(moved).steps == 60
    assert outcome(oneiro.resume(moved, steps=80, quiet=True)) == extended


def test_runs_without_a_folder_are_numbered():
    assert [toys.train(None, steps=1).path for _ in range(2)] == [Path.cwd() / f"runs/toy-Echo-{n}" for n in (1, 2)]


def test_an_empty_folder_can_hold_a_run():
    Path("run").mkdir()
    assert toys.train(steps=1).status == "finished"


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("run", "already holds a run"),
        ("run/media", "not an empty folder"),
        ("run/run.json", "not an empty folder"),
        ("run/run.json/below", "cannot create a run"),
    ],
)
def test_nothing_is_overwritten(run, out, message):
    before = contents(run)
    with pytest.raises(oneiro.OneiroError, match=message):
        toys.train(out)
    assert contents(run) == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": None}, "names no environment"),
        ({"env": "CartPol-v1"}, "did you mean CartPole-v1"),
        ({"env": toys.Echo()}, "an id or a callable"),
        ({"goal": {"env": "CartPole-v1"}}, "does not have the spaces"),
        ({"env": {"id": toys.Echo, "kwargs": {"bonus": object()}}}, "cannot be stored"),
        ({"trainer": {"devices": 64}}, "trainer.devices is 64"),
        ({"trainer": {"devices": 2}, "algo": {"lanes": 3}}, "3 lanes cannot be shared"),
    ],
)
def test_bad_input_leaves_no_folder(settings, message):
    with pytest.raises(oneiro.OneiroError, match=message):
        toys.train(**settings)
    assert not list(Path().iterdir())


def test_an_argument_that_only_looks_false_gets_a_warning():
    with pytest.warns(oneiro.OneiroWarning, match="env.kwargs.slippery is the text 'no'"):
        toys.train(env={"id": lambda slippery: toys.Echo(), "kwargs": {"slippery": "no"}}, steps=1)


def test_a_run_that_is_training_refuses_a_second_process():
    seen = []
    toys.train(steps=1, callbacks=lambda now: seen.extend([oneiro.load("run").status, process.finish("resume", "run")]))
    status, second = seen
    assert (status, second.returncode) == ("running", 2)
    assert "another process is training run" in second.stderr


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ({"seed": 1}, "seed"),
        ({"algo": {"lanes": 4}}, "algo.lanes"),
        ({"algo": "ppo"}, "algo.name"),
        ({"env": "CartPole-v1"}, "env.id"),
        ({"goal.at_least.mean_return": 1}, "goal.at_least.mean_return"),
        ({"trainer": {"precision": "float16"}}, "trainer.precision"),
    ],
)
def test_an_override_that_would_change_the_run_is_refused_by_name(run, overrides, name):
    before = contents(run)
    with pytest.raises(oneiro.OneiroError, match=f"^{name} cannot change"):
        oneiro.resume(run, steps=100, **overrides)
    assert contents(run) == before


def test_budget_and_logging_can_change_on_resume_and_are_stored(run):
    resumed = oneiro.resume(run, steps=100, seed=0, trainer={"log_every": 20, "eval_every": None}, quiet=True)
    assert [row["step"] for row in resumed.metrics()][5:] == [60, 80, 100]
    assert (oneiro.load(run).config["steps"], resumed.config["trainer"]["horizon"]) == (100, 60)


def test_fewer_steps_than_were_made_are_refused(run):
    with pytest.raises(oneiro.OneiroError, match="steps is the total"):
        oneiro.resume(run, steps=30)


def test_resuming_a_finished_run_changes_nothing_and_says_how_to_go_on(run):
    before = contents(run)
    with pytest.warns(oneiro.OneiroWarning, match="already finished.*more steps"):
        oneiro.resume(run)
    assert contents(run) == before


def test_a_run_on_a_callable_needs_it_again_as_a_callable_or_an_id():
    toys.train(env=lambda: toys.Echo(bonus=1), steps=10)
    with pytest.raises(oneiro.OneiroError, match="pass it again"):
        oneiro.resume("run", steps=20)
    with pytest.raises(oneiro.OneiroError, match="does not have the spaces"):
        oneiro.resume("run", steps=20, env=lambda: gymnasium.make("CartPole-v1"))
    assert oneiro.resume("run", steps=20, env=lambda: toys.Echo(bonus=1), quiet=True).mean_return == 8
    assert oneiro.resume("run", steps=30, env=toys.ECHO, quiet=True).mean_return == 7


def test_a_vector_environment_brings_its_lanes_and_must_keep_them():
    def vector(lanes):
        return lambda: gymnasium.vector.SyncVectorEnv([toys.Echo] * lanes)

    assert toys.train(env=vector(3), steps=1).config["algo"]["lanes"] == 3
    with pytest.raises(oneiro.OneiroError, match="the run has 3 lanes, this vector environment 2"):
        oneiro.resume("run", env=vector(2), steps=50)


def test_an_environment_that_does_not_repeat_resumes_with_new_episodes_and_says_so():
    run = toys.train(env=toys.Unrepeatable, steps=10)
    with pytest.warns(oneiro.OneiroWarning, match="not bit for bit"):
        assert oneiro.resume(run, steps=30, quiet=True).steps == 30


def test_a_second_ctrl_c_does_not_wait_and_the_handlers_are_put_back():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    returned = []
    with pytest.raises(oneiro.Interrupted):
        toys.train(callbacks=lambda _: [returned.append(signal.raise_signal(signal.SIGINT)) for _ in range(2)])
    assert len(returned) == 1
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers


def test_a_signal_during_an_evaluation_loses_neither_it_nor_its_row():
    class SignalsWhenEvaluated(toys.Echo):
        def length(self, seed):
            if seed == 2**29:
                signal.raise_signal(signal.SIGTERM)
            return 40

    class Quiet(toys.Echo):
        def length(self, seed):
            return 40

    trainer = {"eval_every": 20, "eval_episodes": 1}
    with pytest.raises(oneiro.Interrupted):
        toys.train(env=SignalsWhenEvaluated, trainer=trainer)
    resumed = oneiro.resume("run", env=Quiet, quiet=True)
    assert outcome(resumed) == outcome(toys.train("whole", env=Quiet, trainer=trainer))


def test_training_works_outside_the_main_thread():
    thread = threading.Thread(target=toys.train, kwargs={"steps": 1})
    thread.start()
    thread.join()
    assert oneiro.load("run").status == "finished"


def test_a_folder_where_a_start_was_killed_can_be_used_again_but_a_users_config_is_safe(tmp_path):
    (tmp_path / "config.yaml").write_text("steps: 1")
    with pytest.raises(oneiro.OneiroError, match="not an empty folder"):
        toys.train(tmp_path)
    (tmp_path / ".lock").touch()
    assert toys.train(tmp_path).status == "finished"
