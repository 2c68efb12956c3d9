"""`sweep.json`: every trial that a sweep has planned, and how each ended."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from oneiro.core import settings
from oneiro.runs.storage import read_json, to_json

FILE = "sweep.json"
Status = Literal["planned", "finished", "failed", "pruned"]
_UNSAFE = r"[^\w=,.+-]"
_LONGEST_NAME = 80


@dataclass(kw_only=True)
class Trial:
    name: Annotated[str, Field(pattern=r"^\w[\w=,.+-]*$")]
    """Its run's folder, inside the sweep's."""
    settings: dict[str, Any]
    """What it overrides in the recipe."""
    algorithm: str | None = None
    env: str | None = None
    goal: str | None = None
    seed: int | None = None
    status: Status = "planned"
    """`planned` until it has ended."""
    error: str | None = None
    steps: int = 0
    mean_return: float | None = None
    passed: bool | None = None
    cohort: str | None = None
    """The first of the trials that train together with it."""
    candidate: int | None = None
    """Which of Optuna's it belongs to."""
    scores: list[float] = field(default_factory=list)
    """In a search, its best periodic evaluation by each pause and by the end."""


@dataclass(kw_only=True)
class Manifest:
    recipe: dict[str, Any] = field(default_factory=dict)
    search: dict[str, Any] | None = None
    """What Optuna was asked, which a rerun must ask again."""
    trials: list[Trial]

    def to_text(self) -> str:
        return to_json({"recipe": self.recipe, "search": self.search, "trials": [vars(each) for each in self.trials]})


def read_manifest(folder: Path) -> Manifest:
    values = read_json(folder / FILE, Manifest, "restore it from a copy; the runs beside it do not depend on it")
    del values["format"]
    return settings.build(Manifest, values, prefix=f"{FILE}: ")


def trial_name(number: int, varied: dict[str, Any]) -> str:
    """The number keeps names apart, whatever is cut from them."""
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in varied.items()}
    words = ",".join(f"{key.removeprefix('algo.')}={text}" for key, text in texts.items())
    safe = re.sub(_UNSAFE, "-", re.sub(r'[][{}" ]', "", words), flags=re.ASCII)
    return f"{number:03d}-{safe}"[:_LONGEST_NAME].rstrip("-.")
