"""Windows of a decoded dataset, as the rows that networks take."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np

from oneiro.core.interfaces import Recorded, WindowPlan
from oneiro.core.spec import Spec
from oneiro.core.step import Action, Step
from oneiro.data.cache import Cache
from oneiro.numerics.words import hashed_words


@dataclass(frozen=True)
class Recordings:
    cache: Cache
    spec: Spec
    to_action: Callable[[dict[str, np.ndarray]], Action]
    """From the cache's actions to a policy's."""
    episodes: np.ndarray
    """Some of the cache's records, which may be parts of its episodes."""
    instructed: bool = False
    """Whether rows come with their instruction even if all episodes have the same."""
    classes: tuple[str, ...] | None = None
    """The names that labels index, where those are not the dataset's own. Any other class becomes -1."""
    unlabelled: "Recordings | None" = None
    """More observations, with no actions or rewards. None of them are held out."""

    @property
    def digest(self) -> str:
        """That of the cache, followed by that of any unlabelled recordings."""
        return self.cache.digest + (self.unlabelled.digest if self.unlabelled else "")

    @property
    def recorded(self) -> Recorded:
        cache = self.cache
        instructions = self.instructed or len(cache.instructions) > 1
        classes = cache.classes if self.classes is None else self.classes
        return Recorded(bool(cache.prev_action), cache.reward is not None, instructions, classes)

    @property
    def seen(self) -> np.ndarray:
        """How many observations each episode has."""
        return self.episodes["rows"] - self.episodes["gap"]

    def split(self, share: float) -> tuple[Self, Self]:
        """Return the episodes to train on and those held out. Of a single episode, the end is held out.

        One without a step is in neither part, unless all are single frames.
        """
        episodes = self.episodes[self.episodes["rows"] >= min(2, self.episodes["rows"].max())]
        if len(episodes) == 1 and 2 <= (rows := round(share * episodes["rows"][0])) <= episodes["rows"][0] - 2:
            head, tail = episodes.copy(), episodes.copy()
            head["rows"] -= rows
            head["gap"] = head["terminated"] = False
            tail["start"], tail["rows"] = head["start"] + head["rows"], rows
            return replace(self, episodes=head), replace(self, episodes=tail, unlabelled=None)
        count = min(max(round(share * len(episodes)), share > 0), len(episodes) - 1)
        # Every run draws the same order, so that their errors can be compared.
        held = np.random.default_rng(0).random(len(episodes)).argsort().argsort() < count
        return replace(self, episodes=episodes[~held]), replace(self, episodes=episodes[held], unlabelled=None)

    def sampler(self, plan: WindowPlan) -> Callable[[np.random.Generator], Step]:
        """Return what draws a batch: windows of successful episodes, then of any, then of unlabelled ones."""
        unlabelled = plan.unlabelled if self.unlabelled else 0
        counts = (plan.successful, plan.batch - plan.successful - unlabelled, unlabelled)
        sources: tuple[Any, ...] = (plan.successful and self.successful(), self, self.unlabelled)
        draws = [each._uniform(replace(plan, batch=n)) for each, n in zip(sources, counts, strict=True) if n]
        if len(draws) == 1 and not self.unlabelled:
            return draws[0]
        labelled = np.broadcast_to(np.arange(plan.batch)[:, None] < plan.batch - unlabelled, (plan.batch, plan.length))

        def draw(random: np.random.Generator) -> Step:
            rows = jax.tree.map(lambda *parts: np.concatenate(parts), *(each(random) for each in draws))
            return rows._replace(extras=rows.extras | {"labelled": labelled}) if self.unlabelled else rows

        return draw

    def successful(self) -> Self:
        """Keep the episodes whose return is at least the mean. Where a task pays once, those that achieved it."""
        if self.cache.reward is None:
            return self
        paid, start = np.cumsum(self.cache.reward, dtype=float), self.episodes["start"]
        returns = paid[start + self.episodes["rows"] - 1] - paid[start]
        return replace(self, episodes=self.episodes[returns >= min(returns.mean(), returns.max())])

    def with_unlabelled(self, video: Cache) -> Self:
        """Add the observations of another cache. Its rows have the same extras, with no instruction and no class."""
        episodes = video.episodes.copy()
        episodes["instruction"] = 0
        video = replace(video, prev_action={}, reward=None, instructions=[""], label=None)
        told, classes = self.recorded.instructions, self.recorded.classes
        return replace(self, unlabelled=Recordings(video, self.spec, self.to_action, episodes, told, classes))

    def _uniform(self, plan: WindowPlan) -> Callable[[np.random.Generator], Step]:
        """Return what draws a batch, in which no row of the data is twice as likely as another."""
        rows = self.episodes["rows"]
        # Starts are drawn as if a window could hang over either end, and are then moved inside.
        overhang = 0 if plan.observed else plan.length - 1
        counts = np.maximum(0, rows - 1) if plan.observed else np.where(rows > plan.length, rows, 1) + overhang
        latest = counts - 1 if plan.observed else np.maximum(0, rows - plan.length)
        ends = np.cumsum(counts)
        zero = ends - counts + overhang

        def draw(random: np.random.Generator) -> Step:
            place = random.integers(ends[-1], size=plan.batch)
            episode = np.searchsorted(ends, place, "right")
            return self.read(episode, np.clip(place - zero[episode], 0, latest[episode]), plan.length, plan.observed)

        return draw

    def read(self, episode: np.ndarray, offset: np.ndarray, length: int, observed: int | None = None) -> Step:
        """Return (batch, length) rows. Each window begins with a `first` row, wherever in its episode that lies.

        Of the extras, `padding` marks rows past the episode's end, and `gap` a final row whose observation is missing.
        """
        cache, records = self.cache, self.episodes[episode][:, None]
        wanted, final = offset[:, None] + np.arange(length), records["rows"] - 1
        within, last = np.minimum(wanted, final), wanted == final
        rows, first = records["start"] + within, wanted == offset[:, None]
        moved = ~first & (wanted <= final)
        stack = [np.maximum(rows - age, records["start"])[:, :observed] for age in reversed(range(self.spec.frames))]
        obs = self.spec.stack_frames([{key: x[at] for key, x in cache.obs.items()} for at in stack])
        flat = {key: x[rows.ravel()] for key, x in cache.prev_action.items()}
        actions = self.to_action(flat) if flat else self.spec.zero_action(rows.size)
        extras = {"padding": wanted > final, "gap": last & records["gap"]}
        if self.recorded.instructions:
            codes = np.array([hashed_words(cache.instructions[index]) for index in records["instruction"][:, 0]])
            extras["instruction"] = codes[:, None].repeat(observed or length, 1)
        if self.recorded.classes:
            extras["label"] = self._labels[-1 if cache.label is None else cache.label[rows]] + np.zeros_like(rows, "i4")
        return Step(
            obs,
            {key: _where(moved, x.reshape(*rows.shape, *x.shape[1:])) for key, x in actions.items()},
            np.zeros(rows.shape, np.float32) if cache.reward is None else _where(moved, cache.reward[rows]),
            first,
            last,
            last & records["terminated"],
            extras,
        )

    @cached_property
    def _labels(self) -> np.ndarray:
        """What each of the cache's labels becomes, and lastly what -1 does."""
        places = {name: label for label, name in enumerate(self.recorded.classes)}
        return np.array([*(places.get(name, -1) for name in self.cache.classes), -1], np.int32)


def _where(kept: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values * kept.reshape(*kept.shape, *[1] * (values.ndim - 2))
