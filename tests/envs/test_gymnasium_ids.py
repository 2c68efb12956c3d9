import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

import oneiro
from oneiro import OneiroError
from oneiro.envs.gymnasium_ids import explain_failure
from oneiro.envs.make import open_env
from oneiro.envs.settings import EnvSettings
from tests.envs.driving import rollout

MODULE = """
import gymnasium
from tests.envs.toys import Endless

class Maze(Endless):
    pass

def erase():
    open("erased", "w").close()

gymnasium.register("Labyrinth-v2", "maze:Maze", max_episode_steps=4)
"""
TRAP = "open({!r}, 'w').close()"


@pytest.fixture(autouse=True)
def _forget_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    gymnasium.registry.pop("Labyrinth-v2", None)
    for name in ("maze", "runs"):
        sys.modules.pop(name, None)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def open_from_run(env_id, run, **settings):
    with open_env(EnvSettings(id=env_id, **settings), None, 1, run_folder=Path(run)) as env:
        return env.codec.spec.obs[0].shape


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("CartPol-v1", "CartPole-v1"),
        ("cartpole", "CartPole-v1"),
        ("CartPole-v7", "CartPole-v1"),
        ("Lunar Lander", "LunarLander-v3"),
        ("Taxi-v3", "Taxi-v4"),
        ("compiled:cartpole", "compiled:CartPole-v1"),
        ("compild:CartPole-v1", "compiled:CartPole-v1"),
        ("maze:Mase", "maze:Maze"),
        ("maze:Labirinth-v2", "maze:Labyrinth-v2"),
    ],
)
def test_a_mistyped_id_gets_the_nearest_name(typed, meant):
    write("maze.py", MODULE)
    with pytest.raises(OneiroError, match=rf"did you mean {meant}\?"):
        oneiro.make_env(typed)


@pytest.mark.parametrize("typed", ["", ":", "compiled:", "a:b:c", "..:X", "zzzzzz", "nowhere.at_all:Env", "a/b/c"])
def test_a_malformed_id_is_refused(typed):
    with pytest.raises(OneiroError):
        oneiro.make_env(typed)


def test_an_id_without_a_version_is_the_newest():
    assert oneiro.make_env("CartPole").spec.id == "CartPole-v1"


@pytest.mark.parametrize("how", ["lanes", "workers"])
@pytest.mark.parametrize(("name", "endings"), [("maze:Maze", 0), ("maze:Labyrinth-v2", 3)])
def test_a_module_in_the_working_folder_gives_classes_and_ids(name, endings, how):
    write("maze.py", MODULE)
    assert rollout(None, how, 4, id=name).last.sum() == endings


def test_an_id_calls_nothing_but_an_environment_class():
    write("maze.py", MODULE)
    with pytest.raises(OneiroError, match=r"maze:erase is not a subclass of gymnasium\.Env"):
        oneiro.make_env("maze:erase")
    assert not Path("erased").exists()


def test_a_module_that_lacks_a_package_names_it():
    write("maze.py", "import absent_physics")
    with pytest.raises(OneiroError, match="install the package that provides absent_physics"):
        oneiro.make_env("maze:Maze")


@pytest.mark.parametrize(
    ("package", "settings", "remedy"),
    [
        ("Box2D", "id='LunarLander-v3'", "pip install box2d"),
        ("mujoco", "id='Hopper-v5'", 'pip install ".[mujoco]"'),
        ("pygame", "id='CartPole-v1', pixels=True", "pip install pygame-ce"),
    ],
)
def test_a_missing_simulator_or_renderer_names_its_install_command(package, settings, remedy):
    script = f"""
import sys
sys.modules[{package!r}] = None
from oneiro import OneiroError
from oneiro.envs.make import EnvSettings, open_env
try:
    open_env(EnvSettings({settings}), None, 1).__enter__()
except OneiroError as error:
    print(error)
"""
    assert remedy in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout


def test_a_renderer_that_wants_a_display_names_the_headless_one():
    assert "MUJOCO_GL=osmesa" in str(explain_failure("rendering", RuntimeError("GLFW: DISPLAY is missing")))


@pytest.mark.parametrize(
    ("file", "module", "inside", "on_path"),
    [
        ("maze.py", "maze", True, "."),
        ("maze.py", "maze", False, "runs/theirs"),
        ("maze.py", "runs.theirs.maze", False, None),
        ("__init__.py", "runs.theirs", False, None),
        ("__init__.py", "theirs.maze", False, "runs"),
    ],
)
def test_no_module_is_imported_from_inside_a_run(tmp_path, monkeypatch, file, module, inside, on_path):
    run = tmp_path / "runs" / "theirs"
    write(run / file, TRAP.format(str(tmp_path / "sprung")))
    if inside:
        monkeypatch.chdir(run)
    if on_path:
        sys.path.insert(0, str(Path(on_path).resolve()))
    with pytest.raises(OneiroError, match=r"inside the run|neither a suite nor a module"):
        open_from_run(f"{module}:Maze", run)
    assert not (tmp_path / "sprung").exists()


def test_workers_take_the_users_module_over_one_of_the_same_name_in_the_run(tmp_path):
    write("maze.py", MODULE)
    write("run/maze.py", TRAP.format(str(tmp_path / "sprung")))
    sys.path.insert(0, str(tmp_path / "run"))
    assert open_from_run("maze:Maze", "run", workers=1) == (3,)
    assert not (tmp_path / "sprung").exists()


def test_a_run_may_be_named_like_its_environments_module():
    write("maze.py", MODULE)
    write("maze/run.json", "{}")
    assert open_from_run("maze:Maze", "maze") == (3,)
