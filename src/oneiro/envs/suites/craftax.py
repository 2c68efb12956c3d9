"""The `craftax:` suite: Craftax (Matthews et al., 2024), as `craftax:Craftax-Symbolic-v1` and the like."""

from collections.abc import Sequence
from typing import Any

from oneiro.core.extras import import_extra
from oneiro.core.interfaces import Simulator


class _CraftaxSuite:
    """Craftax and Craftax-Classic, open-ended survival games seen as symbols or pixels, compiled."""

    extra = package = "craftax"

    def names(self) -> Sequence[str]:
        return [f"{game}-{view}-v1" for game in ("Craftax", "Craftax-Classic") for view in ("Symbolic", "Pixels")]

    def make(self, name: str, /, **kwargs: Any) -> Simulator:
        import_extra("craftax.craftax_env", "craftax")
        from oneiro.envs.suites.craftax_game import CraftaxGame

        return CraftaxGame(classic="Classic" in name, pixels="Pixels" in name, changes=kwargs)


SUITE = _CraftaxSuite()
