"""Each host adapter beside its simulator's own API, playing the same episodes and making the same observations."""

import atexit
import contextlib
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from oneiro.core.registry import SUITES

Work = Callable[[], int]


def _draw(space: gymnasium.Space, steps: int) -> list[Any]:
    space.seed(0)
    return [space.sample() for _ in range(steps)]


def _drawn_seed(bound: int = 2**31) -> int:
    """Return what an adapter that is reset with seed 0 hands its simulator."""
    return int(np.random.default_rng(0).integers(bound))


def _shrunk(screen: np.ndarray, size: int, mode: str = "RGB") -> np.ndarray:
    picture = Image.fromarray(screen)
    picture = picture if mode == picture.mode else picture.convert(mode)
    return np.array(picture.resize((size, size), Image.Resampling.BILINEAR))


def _playing(reset: Callable[[], Any], ends: Callable[[Any], Any], actions: list[Any]) -> Work:
    def work() -> int:
        reset()
        for action in actions:
            if ends(action):
                reset()
        return len(actions)

    return work


def _through_gymnasium(env: gymnasium.Env, actions: list[Any]) -> Work:
    return _playing(partial(env.reset, seed=0), lambda action: any(env.step(action)[2:4]), actions)


def _adapted(env_id: str, steps: int, **kwargs: Any) -> tuple[Work, list[Any]]:
    prefix, name = env_id.split(":", 1)
    env = SUITES[prefix].make(name, **kwargs)
    atexit.register(env.close)
    actions = _draw(env.action_space, steps)
    return _through_gymnasium(env, actions), actions


def registered(env_id: str, steps: int) -> tuple[Work, Work]:
    adapted, actions = _adapted(env_id, steps)
    return _through_gymnasium(gymnasium.make(env_id.partition(":")[2]).unwrapped, actions), adapted


def doom() -> tuple[Work, Work]:
    import vizdoom

    adapted, actions = _adapted("doom:defend_the_center", 300, actions="buttons")
    game, folder = vizdoom.DoomGame(), tempfile.TemporaryDirectory()
    game.load_config(f"{vizdoom.scenarios_path}/defend_the_center.cfg")
    game.set_screen_resolution(vizdoom.ScreenResolution.RES_160X120)
    game.set_screen_format(vizdoom.ScreenFormat.RGB24)
    game.set_window_visible(False)
    with contextlib.chdir(folder.name):
        game.init()
    atexit.register(folder.cleanup)
    atexit.register(game.close)

    def reset() -> None:
        game.set_seed(_drawn_seed())
        game.new_episode()
        _shrunk(game.get_state().screen_buffer, 64)

    def ends(action: np.ndarray) -> bool:
        game.make_action(action.tolist(), 4)
        if state := game.get_state():
            _shrunk(state.screen_buffer, 64)
        return state is None

    return _playing(reset, ends, actions), adapted


def retro() -> tuple[Work, Work]:
    import stable_retro

    adapted, actions = _adapted("retro:Airstriker-Genesis-v0", 100, sticky=0)
    env = stable_retro.make("Airstriker-Genesis-v0", render_mode="rgb_array")

    def ends(action: np.ndarray) -> bool:
        screen, _, ended, _, _ = [env.step(action) for _ in range(4)][-1]
        _shrunk(screen, 84)
        return ended

    return _playing(lambda: _shrunk(env.reset()[0], 84), ends, actions), adapted


def own_model() -> tuple[Work, Work]:
    path = str(Path(gymnasium.__file__).parent / "envs/mujoco/assets/ant.xml")
    adapted, actions = _adapted(f"mujoco:{path}", 500, reset_noise=0)
    import mujoco

    model = mujoco.MjModel.from_xml_path(path)
    data = mujoco.MjData(model)

    def ends(action: np.ndarray) -> bool:
        data.ctrl = action
        mujoco.mj_step(model, data, 5)
        mujoco.mj_forward(model, data)  # For the positions of bodies.
        data.qpos.copy(), data.qvel.copy(), data.xpos.copy()
        return False

    def reset() -> None:
        mujoco.mj_resetData(model, data)
        mujoco.mj_forward(model, data)

    return _playing(reset, ends, actions), adapted


def pool(env_id: str, task: str, steps: int, lanes: int = 8, **kwargs: Any) -> tuple[Work, Work]:
    """Both pools go on from where they were, and reset their lanes themselves."""
    import envpool

    prefix, name = env_id.split(":")
    ours = SUITES[prefix].make_batch(name, lanes)
    theirs = envpool.make_gymnasium(task, num_envs=lanes, seed=list(range(lanes)), **kwargs)
    ours.reset(seed=0)
    theirs.reset()
    actions = _draw(ours.action_space, steps)

    def work(env: Any) -> int:
        for action in actions:
            env.step(action)
        return steps * lanes

    return partial(work, theirs), partial(work, ours)


def crafter() -> tuple[Work, Work]:
    import crafter

    # The world is small, since growing the usual one would take all the time.
    adapted, actions = _adapted("crafter:reward", 150, area=16)
    env = crafter.Env((16, 16), seed=_drawn_seed())

    def reset() -> None:
        env._episode = 0
        env.reset()

    return _playing(reset, lambda action: env.step(action)[2], actions), adapted


def atari() -> tuple[Work, Work]:
    import ale_py

    adapted, actions = _adapted("atari:pong", 250, sticky=0, noops=0)
    ale = ale_py.ALEInterface()
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(ale_py.roms.get_rom_path("pong"))
    legal, screens = ale.getLegalActionSet(), np.zeros((2, *ale.getScreenDims(), 3), np.uint8)

    def ends(action: int) -> bool:
        for frame in range(4):
            ale.act(legal[action])
            if frame >= 2:
                ale.getScreenRGB(screens[frame - 2])
        _shrunk(np.maximum(*screens), 96, "L")
        return ale.game_over()

    return _playing(ale.reset_game, ends, actions), adapted


def dmc() -> tuple[Work, Work]:
    adapted, actions = _adapted("dmc:walker-walk", 500)
    from dm_control import suite

    env = suite.load("walker", "walk")

    def reset() -> None:
        env.task.random.seed(_drawn_seed(2**32))
        env.reset()

    return _playing(reset, lambda action: env.step(action).last(), actions), adapted


CASES: dict[str, Callable[[], tuple[Work, Work]]] = {
    "atari:pong": atari,
    "crafter:reward": crafter,
    "dmc:walker-walk": dmc,
    "doom:defend_the_center": doom,
    "envpool:HalfCheetah-v5": partial(pool, "envpool:HalfCheetah-v5", "HalfCheetah-v5", 500),
    "minigrid:MiniGrid-DoorKey-8x8-v0": partial(registered, "minigrid:MiniGrid-DoorKey-8x8-v0", 600),
    "mujoco:Hopper-v5": partial(registered, "mujoco:Hopper-v5", 1500),
    "mujoco:ant.xml": own_model,
    "procgen:coinrun": partial(pool, "procgen:coinrun", "CoinrunHard-v0", 150, channel_first=False),
    "retro:Airstriker-Genesis-v0": retro,
    "robotics:FetchReach-v4": partial(registered, "robotics:FetchReach-v4", 50),
}
