"""The `robotics:` suite: Gymnasium-Robotics, as `robotics:FetchReach-v4`."""

from collections.abc import Sequence
from typing import Any

import gymnasium

from oneiro.envs.gymnasium_ids import make_registered, registered_by
from oneiro.envs.suites.opengl import import_with_opengl


class _RoboticsSuite:
    """Gymnasium-Robotics: Fetch, the Shadow and Adroit hands, mazes and the kitchen."""

    extra, package = "robotics", "gymnasium_robotics"

    def names(self) -> Sequence[str]:
        import_with_opengl(self.package, self.extra)
        # The oldest versions need mujoco-py, which is no longer maintained.
        old = registered_by(f"{self.package}.envs.mujoco")
        ids = [name for name in registered_by(self.package) if name not in old]
        return [name for name in ids if ":MujocoPy" not in str(gymnasium.registry[name].entry_point)]

    def make(self, name: str, **kwargs: Any) -> gymnasium.Env:
        import_with_opengl(self.package, self.extra)
        return make_registered(gymnasium.spec(name), **{"render_mode": "rgb_array"} | kwargs)


SUITE = _RoboticsSuite()
