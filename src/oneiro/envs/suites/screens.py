"""Shrink a game's screen to the picture that an agent observes."""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from PIL import Image

from oneiro.core.settings import Count


@dataclass(frozen=True, kw_only=True)
class Screen:
    """Settings that the suites of games share."""

    size: Count = 64
    """The side of the observed picture."""
    grey: bool = False

    def space(self) -> spaces.Box:
        return spaces.Box(0, 255, (self.size, self.size, 1 if self.grey else 3), np.uint8)

    def observe(self, screen: np.ndarray) -> np.ndarray:
        picture = Image.fromarray(screen)
        if self.grey:
            picture = picture.convert("L")
        return np.array(picture.resize((self.size,) * 2, Image.Resampling.BILINEAR)).reshape(self.size, self.size, -1)
