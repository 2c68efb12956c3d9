"""A stand-in for MineRL 0.4.4, for where the package is missing. The same tests pass on the package itself."""

import sys
import types

import numpy as np
from scripted_minecraft import Game, launch

MADE = "planks stick crafting_table wooden_pickaxe stone_pickaxe iron_pickaxe furnace iron_ingot"
ITEMS = f"air log log2 dirt cobblestone iron_ore diamond {MADE}".split()
VERBS = {"nearbyCraft": "craftNearby", "nearbySmelt": "smeltNearby"}


class EnvSpec:
    def __init__(self, name):
        self.parts = [getattr(self, method)() for method in dir(self) if method.startswith("create_")]

    def make(self):
        return Env(self)


class Env:
    def __init__(self, spec):
        self._mission = repr(spec.parts)

    def seed(self, seed=None, seed_spaces=True):
        assert isinstance(seed, int), "Seed must be an int!"
        self._seed = seed

    def reset(self):
        launch()
        self._game, self._seed = Game(self._seed, self._mission), None
        return self._observe()

    def step(self, action):
        lines = [f"{VERBS.get(key, key)} {' '.join(map(str, np.ravel(to)))}" for key, to in action.items()]
        try:
            self._game.obey("\n".join(lines))
        except OSError:
            return {}, 0, True, {"error": "Connection timed out!"}
        return self._observe(), 0.0, self._game.life <= 0, {}

    def close(self):
        self._game = None

    def _observe(self):
        report = self._game.report()
        return {
            "pov": np.frombuffer(self._game.picture(), np.uint8).reshape(64, 64, 3)[::-1],
            "inventory": {item: np.array(self._game.items.get(item, 0)) for item in ITEMS},
            "equipped_items": report["equipped_items"],
            "life_stats": {key: np.array(report[key]) for key in ("life", "food", "air")},
            "location_stats": {"ypos": np.array(report["ypos"])},
        }


class Handlers:
    def __getattr__(self, name):
        return lambda *args, **kwargs: (name, args, kwargs)


keys = dict.fromkeys(("forward", "back", "left", "right", "jump", "sneak", "attack"), "0")
mc = types.SimpleNamespace(ALL_ITEMS=ITEMS, INVERSE_KEYMAP=keys)
sys.modules["minerl.herobraine"] = types.SimpleNamespace(__path__=[])
sys.modules["minerl.herobraine.env_spec"] = types.SimpleNamespace(EnvSpec=EnvSpec)
sys.modules["minerl.herobraine.hero"] = types.SimpleNamespace(handlers=Handlers(), mc=mc)
