"""Fit a world model whose parts each have their own loss and optimiser, to windows from a replay or recordings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array

from oneiro.agents.model_fitting import Examples, weighed
from oneiro.agents.pixel_policy import PixelModel
from oneiro.core.interfaces import DataSource, Metrics, PyTree, Setup, Stage, WindowPlan
from oneiro.core.step import Step
from oneiro.nn.optimiser import Optimiser, OptimiserState, adamw
from oneiro.numerics.schedules import Scheduled, value_at


class Learning(NamedTuple):
    optimiser: OptimiserState
    updates: Array


class Descent(NamedTuple):
    """How one network is optimised."""

    learning_rate: Scheduled
    warmup_updates: int
    max_grad_norm: float
    weight_decay: float = 0.0
    during: tuple[float, float] = (0.0, 1.0)
    """The shares of the run between which it learns. The schedule of its learning rate spans them."""
    one_by_one: bool = False
    """Whether a CPU sums the gradient one example at a time, since no more would stay in its cache."""
    square_decay: float = 0.999

    def begin(self, network: PyTree, setup: Setup) -> Learning:
        return Learning(self._optimiser(setup).init(network), jnp.int32(0))

    def step(
        self, loss: Callable[..., Any], network: PyTree, state: Learning, batch: PyTree, setup: Setup, progress: Array
    ) -> tuple[PyTree, Learning, Metrics]:
        begins, ends = self.during
        warmth = jnp.minimum(1, (state.updates + 1) / max(1, self.warmup_updates))
        rate = warmth * value_at(self.learning_rate, (progress - begins) / max(ends - begins, 1e-8))
        if self.one_by_one and jax.default_backend() == "cpu":
            setup = replace(setup, accumulate=len(jax.tree.leaves(batch)[0]))
        network, optimiser, metrics = self._optimiser(setup).step(loss, network, state.optimiser, batch, rate)
        return network, Learning(optimiser, state.updates + 1), metrics | {"learning_rate": rate}

    def if_due(self, work: Callable[[PyTree], tuple[PyTree, Metrics]], state: PyTree, progress: Array) -> PyTree:
        """Return `work(state)`, or outside `during` the same state and metrics of 0."""
        if self.during == (0, 1):
            return work(state)
        work = jax.jit(work)  # So that it is traced once.
        idle = optax.tree.zeros_like(jax.eval_shape(work, state)[1])
        due = (progress >= self.during[0]) & (progress <= self.during[1])
        return lax.cond(due, work, lambda state: (state, idle), state)

    def _optimiser(self, setup: Setup) -> Optimiser:
        return Optimiser(setup, adamw(self.max_grad_norm, self.weight_decay, self.square_decay))


class Part(NamedTuple):
    loss: Callable[[Any, Examples], tuple[Array, Metrics]]
    """From the whole model and a batch, whose `noise` is one key a window. Only this part gets a gradient."""
    descent: Descent
    after: Callable[[PyTree, PyTree], PyTree] | None = None
    """A change that needs no gradient: from the part after its step, and its loss's metric `rows`, to the part."""


class Family(Protocol):
    """What an algorithm says about its model."""

    @property
    def batch_size(self) -> int: ...

    @property
    def sequence_length(self) -> int: ...

    def new_model(self, setup: Setup, key: Array) -> PixelModel: ...

    def parts(self) -> dict[str, Part]:
        """Return them by their attributes' names in the model, in the order in which they learn."""


class Fit(NamedTuple):
    model: PixelModel
    learning: dict[str, Learning]
    key: Array


@dataclass(frozen=True)
class PartFitting:
    """An `OfflineAlgorithm`."""

    family: Family
    measured: Family | None = None
    """The one whose losses `validate` reports, if not `family`."""
    loss_ranks_checkpoints: bool = True

    def init(self, setup: Setup, key: Array) -> Fit:
        key, model_key = jax.random.split(key)
        model, parts = self.family.new_model(setup, model_key), self.family.parts()
        return Fit(model, {name: part.descent.begin(getattr(model, name), setup) for name, part in parts.items()}, key)

    def windows(self, setup: Setup) -> WindowPlan:
        return WindowPlan(self.family.batch_size, self.family.sequence_length)

    def stages(self) -> Sequence[Stage]:
        return [Stage("fit", self.advance)]

    def world_model(self, state: Fit) -> PixelModel:
        return state.model

    def advance(self, state: Fit, source: DataSource) -> tuple[Fit, Metrics]:
        return source.call(self.update, state, source.draw())

    def update(self, state: Fit, rows: Step, setup: Setup, progress: Array) -> tuple[Fit, Metrics]:
        """Take one step on every part that is due, all on the same (batch, time) rows."""
        key, noise_key = jax.random.split(state.key)
        batch = weighed(rows, jax.random.split(noise_key, len(rows.first)))
        model = _with(state.model, "rewards", state.model.rewards.having_seen(rows.reward * (batch.reached > 0)))
        learning = dict(state.learning)
        metrics: Metrics = {}
        for name, part in self.family.parts().items():
            network, learning[name], own = _step(model, name, part, learning[name], batch, setup, progress)
            model = _with(model, name, network)
            metrics |= named_for(name, own)
        return Fit(model, learning, key), metrics

    def validate(self, state: Fit, rows: Step, key: Array, setup: Setup) -> Metrics:
        batch = weighed(rows, jax.random.split(key, len(rows.first)))
        parts = (self.measured or self.family).parts().values()
        return {"loss": sum(part.loss(state.model, batch)[0] for part in parts)}


def named_for(part: str, metrics: Metrics) -> Metrics:
    """Rename the metrics that every network's step has, so that those of several can be reported together."""
    common = ("grad_norm", "learning_rate", "loss_scale", "skipped")
    names = {"loss/total": f"loss/{part}"} | {name: f"{name}/{part}" for name in common}
    return {names.get(name, name): value for name, value in metrics.items()}


def _step(
    model: PixelModel, name: str, part: Part, learning: Learning, batch: Examples, setup: Setup, progress: Array
) -> tuple[PyTree, Learning, Metrics]:
    def loss(network: PyTree, batch: Examples) -> tuple[Array, Metrics]:
        return part.loss(_with(model, name, network), batch)

    def work(state: tuple[PyTree, Learning]) -> tuple[PyTree, Metrics]:
        network, learning, metrics = part.descent.step(loss, *state, batch, setup, progress)
        if part.after:
            network = part.after(network, metrics.pop("rows"))
        return (network, learning), metrics

    (network, learning), metrics = part.descent.if_due(work, (getattr(model, name), learning), progress)
    return network, learning, metrics


def _with(model: PixelModel, name: str, part: PyTree) -> PixelModel:
    return eqx.tree_at(lambda model: getattr(model, name), model, part)
