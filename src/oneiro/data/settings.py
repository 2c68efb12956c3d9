"""The `data` section of a recipe."""

from dataclasses import dataclass
from os import PathLike
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from oneiro.core.settings import Count, Fraction, Names, Positive

# A folder called 2024 arrives from YAML as a number.
_Path = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, PathLike) or type(v) is int else v)]


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    """Recordings, and how a run uses them."""

    path: _Path
    """A folder, a file or `hf://owner/name`, in any format that `open_dataset` reads."""
    unlabelled: _Path | None = None
    """More recordings of the same pictures, such as plain video, whose actions and rewards are not needed or read."""
    use: Literal["auto", "train", "prefill"] = "auto"
    """Train on the recordings alone, or put them in the replay first. `auto` prefills if it can."""
    keys: Names | None = None
    """The observations to read, with `*` for any text; by default all pictures and vectors."""
    validation: Annotated[Fraction, Field(lt=1)] = 0.1
    """The share of the episodes that is held out from training."""
    skip_bad: bool = False
    """Leave out episodes that cannot be read, and count them."""
    split: str | None = None
    """Which of the dataset's named splits to read; by default `train`, if it has one."""
    episode_length: Count | None = None
    """The steps after which an episode is cut, in files that do not mark time limits."""
    fps: Positive | None = None
    """Video files that are faster are thinned to this many frames a second, so that a step is as long in all."""
