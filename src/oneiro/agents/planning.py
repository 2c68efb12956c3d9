"""Choose actions by trying many sequences of them in any world model: the cross-entropy method, and MPPI."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float
from pydantic import Field

from oneiro.agents.objectives import Objective, PredictedReward
from oneiro.agents.proposals import Proposal
from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import PyTree
from oneiro.core.settings import NOT_BOOLEAN, Count, Fraction, NonNegative, Positive, Whole
from oneiro.core.step import Action, Step
from oneiro.numerics.counter_noise import Words
from oneiro.numerics.noise import draw, drawn_class

Method = Literal["cem", "mppi"]
Candidates = Annotated[int, Field(ge=4), NOT_BOOLEAN]
"""Fewer could all be taken up by the previous plan and by a model's own policy."""
COSTLY_PLANNING = {"candidates": 32, "elites": 4, "iterations": 1, "persistence": 0.8}
"""For a model that draws a whole frame at every step."""
_MOST = 1e30
_OVER = 0.01
"""Once no candidate is likelier than this to go on, the remaining steps are not imagined."""


@dataclass(frozen=True, kw_only=True)
class Planning:
    """The settings of a [planner](planning.md)."""

    method: Method = "cem"
    """`cem` counts every elite alike and follows their mean. `mppi` weighs them by their returns, and follows one."""
    horizon: Count = 15
    """Steps in each plan."""
    candidates: Candidates = 256
    """Plans that are imagined in each iteration."""
    elites: Count = 16
    """How many of the best of those make the next iteration's distribution."""
    iterations: Count = 3
    """Rounds of drawing and imagining, for each action."""
    discount: Fraction = 0.99
    """How much a reward one step later is worth."""
    sharpness: NonNegative = 0.5
    """For MPPI: an elite's weight is the exponential of this times its return."""
    initial_std: Positive = 1.0
    """The first iteration's deviation of continuous actions, which run from -1 to 1."""
    least_std: Positive = 0.05
    """The least deviation in later ones."""
    persistence: Fraction = 0.7
    """The chance that a step of a candidate repeats the noise of the step before, which makes for smoother plans."""
    warm_start: bool = True
    """Begin from what is left of the previous plan."""
    prior_candidates: Whole = 24
    """How many candidates come from the model's own policy, if it has one."""
    chunk_megabytes: Positive = 8.0
    """The most that the states of the candidates which are imagined together may take. Accelerators take 64 times as
    much."""

    @property
    def planning(self) -> dict[str, Any]:
        """An algorithm's `planning` gives the defaults of any planner in its model."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Planning)}

    def check_counts(self, prefix: str) -> None:
        if self.elites > self.candidates:
            raise OneiroError(
                f"{self.elites} elites cannot be chosen from {self.candidates} candidates",
                f"lower {prefix}elites, or raise {prefix}candidates",
            )


class Memory(NamedTuple):
    state: PyTree
    """The model's, having seen the current observation."""
    plan: Action
    """Shaped (batch, horizon, ...). Its first action is the one just taken."""


class Noise(NamedTuple):
    seeing: PyTree
    dreaming: PyTree
    """For each iteration and step. All candidates share it, so that luck does not rank them."""
    prior: PyTree
    words: Words
    """For each iteration, the key of the candidates' noise, which is too large to be drawn ahead."""
    choice: Float[Array, ""]
    jitter: Words


class Round(NamedTuple):
    """The outcome of an iteration."""

    proposal: Proposal
    elites: Action
    """The best first."""
    rewards: Float[Array, "elites horizon"]
    returns: Float[Array, " elites"]


class Planner(eqx.Module):
    """A `Policy`. Its details hold `plan/KEY`, the actions that it means to take, and the `plan_rewards` it expects."""

    loops_over_lanes: ClassVar[bool] = True
    model: Any
    settings: Planning = eqx.field(static=True)
    greedy: bool = eqx.field(static=True)
    objective: Objective = PredictedReward()

    def initial(self, lanes: int) -> Memory:
        blank = Proposal.blank(self.model.spec.action, self.settings.horizon)
        return Memory(self.model.initial(lanes), jax.tree.map(lambda x: jnp.tile(x, (lanes,) + (1,) * x.ndim), blank))

    def noise(self, key: Array) -> Noise:
        """A search needs random numbers, so a greedy planner has the same ones always."""
        settings, model = self.settings, self.model
        keys = jax.random.split(jax.random.key(0) if self.greedy else key, 6)
        return Noise(
            model.greedy_noise() if self.greedy and hasattr(model, "greedy_noise") else model.noise(keys[0]),
            draw(model.noise, keys[1], (settings.iterations, settings.horizon + 1)),
            draw(model.noise, keys[2], (settings.horizon, self._guided)) if self._guided else None,
            jax.random.bits(keys[3], (settings.iterations, 2)),
            jax.random.uniform(keys[4]),
            jax.random.bits(keys[5], (2,)),
        )

    def __call__(self, carry: Memory, step: Step, noise: Noise) -> tuple[Memory, Action, dict[str, Array]]:
        state = self.model.observe(carry.state, step, noise.seeing)
        lanes = (state, carry.plan, step.first, step.extras.get("action_mask"), noise)
        together = None if jax.default_backend() == "cpu" else max(1, self._room() // self.settings.candidates)
        plan, action, details = lax.map(lambda lane: self._plan(*lane), lanes, batch_size=together)
        if hasattr(self.model, "value") and self.objective.is_predicted:
            details["value"] = self.model.value(state, noise.seeing)
        return Memory(state, plan), action, details

    def _plan(
        self, state: PyTree, previous: Action, first: Bool[Array, ""], mask: Array | None, noise: Noise
    ) -> tuple[Action, Action, dict[str, Array]]:
        """Plan for one lane. Return what to begin from next time, the action, and the details."""
        settings, fields = self.settings, self.model.spec.action
        left = jax.tree.map(lambda x: jnp.concatenate([x[1:], x[-1:] * (x.dtype == jnp.int32)]), previous)
        left = jax.tree.map(lambda x: jnp.where(first | (not settings.warm_start), 0, x), left)
        guided = self._from_prior(state, noise.prior) if self._guided else None

        def iterate(last: Round, noise: tuple[Words, PyTree]) -> tuple[Round, None]:
            plans = last.proposal.draw(noise[0], settings.candidates, settings.persistence)
            if guided is not None:
                plans = jax.tree.map(lambda x, own: jnp.concatenate([x[: -self._guided], own]), plans, guided)
            if settings.warm_start:  # The best so far competes again.
                plans = jax.tree.map(lambda x, elites: jnp.concatenate([elites[:1], x[1:]]), plans, last.elites)
            rewards, returns = self._imagine(state, plans, noise[1])
            returns = jnp.where(
                last.proposal.allows(plans), jnp.nan_to_num(returns, nan=-_MOST).clip(-_MOST, _MOST), -jnp.inf
            )
            returns, best = lax.top_k(returns, settings.elites)
            elites, rewards = jax.tree.map(lambda x: x[best], (plans, rewards))
            proposal = last.proposal.fitted(elites, self._weights(returns), settings.least_std, settings.initial_std)
            return Round(proposal, elites, rewards, returns), None

        kept = jax.tree.map(lambda x: jnp.broadcast_to(x, (settings.elites, *x.shape)), left)
        empty = jnp.zeros((settings.elites, settings.horizon))
        start = Round(Proposal.around(fields, left, settings.initial_std, mask), kept, empty, empty[:, 0])
        proposal, elites, rewards, returns = lax.scan(iterate, start, (noise.words, noise.dreaming))[0]

        # The commonest discrete action at each step need not make a good plan, so there the best elite is followed.
        centre = proposal.centre(jax.tree.map(lambda x: x[0], elites))
        if settings.method == "cem":
            averaged = all(field.kind == "continuous" for field in fields)
            plan, expected = centre, rewards.mean(0) if averaged else rewards[0]
            action = jax.tree.map(lambda x: x[0], plan)
        else:
            chosen = drawn_class(settings.sharpness * returns, noise.choice)
            plan, expected = jax.tree.map(lambda x: x[chosen], (elites, rewards))
            action = jax.tree.map(lambda x: x[0], plan) if self.greedy else proposal.jittered(plan, noise.jitter)
        details = proposal.details() | {f"plan/{key}": x for key, x in plan.items()} | {"plan_rewards": expected}
        return centre, action, details

    def _weights(self, returns: Float[Array, " elites"]) -> Float[Array, " elites"]:
        if self.settings.method == "mppi":
            return jax.nn.softmax(jnp.where(jnp.isfinite(returns), self.settings.sharpness * returns, -jnp.inf))
        return jnp.isfinite(returns) / jnp.isfinite(returns).sum()

    def _imagine(self, state: PyTree, plans: Action, noise: PyTree) -> tuple[Array, Array]:
        """Return each plan's reward at every step, and its return. No more states than fit are held at once."""
        count = self.settings.candidates
        chunks = -(-count // min(count, self._room()))
        size = -(-count // chunks)
        if chunks == 1:
            return self._follow(state, plans, noise)
        places = np.arange(chunks * size).reshape(chunks, size) % count
        results = lax.map(lambda some: self._follow(state, some, noise), jax.tree.map(lambda x: x[places], plans))
        return jax.tree.map(lambda x: x.reshape(chunks * size, *x.shape[2:])[:count], results)

    def _follow(self, state: PyTree, plans: Action, noise: PyTree) -> tuple[Array, Array]:
        model, objective, discount, horizon = self.model, self.objective, self.settings.discount, self.settings.horizon
        size = len(jax.tree.leaves(plans)[0])
        powers = (discount ** np.arange(horizon + 1)).astype(np.float32)
        later = (powers[:-1].sum() - powers[:-1].cumsum()) * objective.lasts

        def for_all(tree: PyTree) -> PyTree:
            return jax.tree.map(lambda x: jnp.broadcast_to(x, (size, *x.shape)), tree)

        def once(now: PyTree, row: PyTree) -> tuple[PyTree, Array]:
            (state, going, total), (action, noise, power, later) = now, row
            state, reward, end = model.step(state, action, for_all(noise))
            reward = going * objective(model, state, action, reward)
            return (state, going * (1 - end), total + reward * (power + end * later)), reward

        def unless_over(now: PyTree, row: PyTree) -> tuple[PyTree, Array]:
            return lax.cond(now[1].max() > _OVER, once, lambda now, _: (now, jnp.zeros(size)), now, row)

        actions, steps, final = (jax.tree.map(f, x) for f, x in ((_by_time, plans), (_but_last, noise), (_last, noise)))
        start, rows = (for_all(state), jnp.ones(size), jnp.zeros(size)), (actions, steps, powers[:-1], later)
        (state, going, total), rewards = lax.scan(unless_over if model.spec.predicts_end else once, start, rows)
        if hasattr(model, "value") and objective.is_predicted:
            total += powers[-1] * going * model.value(state, for_all(final))
        return rewards.T, total

    def _from_prior(self, state: PyTree, noise: PyTree) -> Action:
        def once(state: PyTree, noise: PyTree) -> tuple[PyTree, Action]:
            action = self.model.prior(state, noise)
            return self.model.step(state, action, noise)[0], action

        start = jax.tree.map(lambda x: jnp.broadcast_to(x, (self._guided, *x.shape)), state)
        return jax.tree.map(_by_time, lax.scan(once, start, noise)[1])

    @property
    def _guided(self) -> int:
        return min(self.settings.prior_candidates, self.settings.candidates // 2) * hasattr(self.model, "prior")

    def _room(self) -> int:
        """Return how many states fit in a chunk."""
        size = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(jax.eval_shape(lambda: self.model.initial(1))))
        return max(1, int(self.settings.chunk_megabytes * 1e6 * (1 if jax.default_backend() == "cpu" else 64) / size))


def _by_time(x: Array) -> Array:
    return x.swapaxes(0, 1)


def _but_last(x: Array) -> Array:
    return x[:-1]


def _last(x: Array) -> Array:
    return x[-1]
