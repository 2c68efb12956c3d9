"""Draw pictures from a run's generator, for users and during training."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
from pydantic import Field

from oneiro.core import settings
from oneiro.core.abilities import has_generator
from oneiro.core.errors import OneiroError, suggest
from oneiro.core.interfaces import Generator, PyTree, Setup
from oneiro.data import video
from oneiro.envs.sources import compiled
from oneiro.runs.progress import Callback, Progress
from oneiro.runs.recipe import Recipe

_AT_ONCE, _PER_CLASS, _MOST_SHOWN, _UNLABELLED = 20, 4, 10, 20
_LEAST_TILE, _GAP, _BACKGROUND = 32, 2, 128

ClassNames = str | int | Sequence[str | int] | None


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """Pictures that a generator drew."""

    images: np.ndarray
    """Shaped (count, height, width, channels), in uint8."""
    classes: list[str | None]
    """The class that each was asked to be of."""

    def __repr__(self) -> str:
        return f"Samples(images={self.images.shape})"

    def grid(self) -> np.ndarray:
        """Return all in one picture, with a column for each class if there are several. Tiny ones are enlarged."""
        count, kinds = len(self.images), len(set(self.classes))
        columns = kinds if 1 < kinds < count else math.ceil(math.sqrt(count))
        zoom = math.ceil(_LEAST_TILE / max(self.images.shape[1:3]))
        tiles = np.stack([video.as_rgb(image) for image in self.images]).repeat(zoom, 1).repeat(zoom, 2)
        tiles = np.pad(tiles, ((0, -count % columns), (0, _GAP), (0, _GAP), (0, 0)), constant_values=_BACKGROUND)
        sheet = tiles.reshape(-1, columns, *tiles.shape[1:]).swapaxes(1, 2).reshape(-1, columns * tiles.shape[2], 3)
        return np.pad(sheet, ((_GAP, 0), (_GAP, 0), (0, 0)), constant_values=_BACKGROUND)


@dataclass(frozen=True)
class _Request:
    count: Annotated[settings.Count, Field(le=100_000)] | None
    seed: Annotated[settings.Whole, Field(lt=2**32)]


def sample(
    generator: Generator, setup: Setup, count: int | None = None, classes: ClassNames = None, seed: int = 0
) -> Samples:
    """The classes take turns. With no count, there are a few pictures of each, or of the first ten."""
    request = settings.build(_Request, {"count": count, "seed": seed})
    known = setup.recorded.classes if setup.recorded else ()
    turns = _labels(known, classes) or list(range(len(known)))[: None if count else _MOST_SHOWN]
    labels = np.resize(turns or [-1], request.count or _PER_CLASS * len(turns) or _UNLABELLED)
    return Samples(draw(generator, setup, labels, request.seed), [known[i] if turns else None for i in labels])


def draw(generator: Generator, setup: Setup, labels: np.ndarray, seed: int) -> np.ndarray:
    """Picture n follows from its label, the seed and n."""
    groups, work = [], compiled(_draw, 4, setup.compiler_options)
    for start in range(0, len(labels), _AT_ONCE):
        numbers = np.arange(start, start + _AT_ONCE, dtype=np.int32)
        its_labels = labels.astype(np.int32)[numbers % len(labels)]
        groups.append(np.asarray(work(generator, its_labels, numbers, np.uint32(seed), setup)))
    return np.concatenate(groups)[: len(labels)]


def write_grid(path: Path, generator: Generator, setup: Setup) -> None:
    video.write_frames(path, [sample(generator, setup).grid()], 1)


def grid_writers(recipe: Recipe, setup: Setup, state: Callable[[], PyTree]) -> list[Callback]:
    """Return a callback that draws the same noise again as often as a run evaluates, if it has a generator."""
    every = recipe.trainer.eval_every

    def write(now: Progress) -> None:
        if every and now.steps % every == 0:
            write_grid(now.run / "media" / f"samples-{now.steps:09}.png", recipe.learner.generator(state()), setup)

    return [write] if has_generator(recipe.learner) else []


def _draw(generator: Generator, labels: Any, numbers: Any, seed: Any, setup: Setup) -> Any:
    return generator.draw(labels, jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(seed), numbers))


def _labels(known: Sequence[str], classes: ClassNames) -> list[int]:
    names = [] if classes is None else [classes] if isinstance(classes, str) or not np.iterable(classes) else classes
    for name in map(str, names):
        if not known:
            raise OneiroError("this run's pictures had no classes", "ask for none, or train on a folder of subfolders")
        if name not in known:
            some = f"choose from {', '.join(known[:20])}{' and others' * (len(known) > 20)}"
            raise OneiroError(f"this run knows no class {name}", suggest(name, known, some))
    return [known.index(str(name)) for name in names]
