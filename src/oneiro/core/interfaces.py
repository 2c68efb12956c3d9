"""The interfaces between environments, policies, algorithms and the trainer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, runtime_checkable

from oneiro.core.spec import Spec
from oneiro.core.step import Action, Array, Step

if TYPE_CHECKING:
    import gymnasium
    from jax.sharding import Mesh

PyTree: TypeAlias = Any
Metrics: TypeAlias = dict[str, Array]
State = TypeVar("State")
Advance: TypeAlias = Callable[[Any, "Source"], tuple[Any, Metrics]]


@runtime_checkable
class Simulator(Protocol):
    """One lane of a compiled environment, as pure JAX functions over values in its own spaces.

    It must be hashable. oneiro adds batching, resets, seeds and the time limit. Two members are optional:
    `action_mask(state)`, and `reference`, the id of the environment that it is a twin of.
    """

    @property
    def observation_space(self) -> gymnasium.Space: ...

    @property
    def action_space(self) -> gymnasium.Space: ...

    @property
    def time_limit(self) -> int | None: ...

    def reset(self, key: Array) -> PyTree: ...

    def step(self, state: PyTree, action: Any, key: Array) -> tuple[PyTree, Array, Array]:
        """Return the next state, the reward, and whether that state is terminal."""

    def observe(self, state: PyTree) -> Any: ...


class Suite(Protocol):
    """A family of environments whose ids share a prefix."""

    def names(self) -> Sequence[str]: ...

    def make(self, name: str, **kwargs: Any) -> gymnasium.Env | gymnasium.vector.VectorEnv | Simulator: ...


class Policy(Protocol):
    """A pytree of arrays that picks actions for a batch of lanes.

    Its randomness is an input. A rollout's noise is then drawn in one call outside the loop, and acting
    is a pure function of plain arrays.
    """

    def initial(self, lanes: int) -> PyTree:
        """Return the carry before any step. The policy itself clears it where `step.first`."""

    def noise(self, key: Array) -> PyTree:
        """Return the random numbers that one lane needs for one step."""

    def __call__(self, carry: PyTree, step: Step, noise: PyTree) -> tuple[PyTree, Action, dict[str, Array]]:
        """Return the next carry, the action, and details such as `value`."""


@dataclass(frozen=True)
class Setup:
    """What an algorithm is told about its run. It is hashable, so it can be a static argument."""

    spec: Spec
    lanes: int
    precision: str = "float32"
    accumulate: int = 1
    """How many pieces a batch is cut into when computing its gradient."""
    mesh: Mesh | None = None
    """The devices that batches are spread over, if there are several."""


class Source(Protocol):
    """Where an algorithm gets experience. The same calls serve compiled and host environments."""

    @property
    def setup(self) -> Setup: ...

    @property
    def progress(self) -> Array:
        """How much of the current stage has passed, from 0 to 1. Schedules read it."""

    def collect(self, policy: Policy, carry: PyTree, length: int) -> tuple[PyTree, Step]:
        """Act `length` times in every lane. Return the policy's carry and `length + 1` rows.

        Row 0 is the final row of the previous call.
        """

    def repeat(
        self, advance: Callable[[State, Source], tuple[State, Metrics]], state: State, times: int
    ) -> tuple[State, Metrics]:
        """Call `advance` several times, as one compiled loop where possible, and average its metrics."""


@dataclass(frozen=True)
class Stage:
    """One part of training. Stages run in order on the same state."""

    name: str
    advance: Advance
    """Does a short piece of work: Ctrl-C, budgets and logging wait for it. On a compiled environment
    it is traced whole. On a host one it runs as Python, so it compiles its own update."""
    share: float = 1.0
    """Its part of the run's horizon, relative to the other stages' shares."""


@runtime_checkable
class Algorithm(Protocol):
    """A frozen dataclass that is its own settings. All that it learns is in one pytree of arrays."""

    @property
    def lanes(self) -> int: ...

    def init(self, setup: Setup, key: Array) -> PyTree: ...

    def stages(self) -> Sequence[Stage]: ...

    def policy(self, state: PyTree, *, greedy: bool) -> Policy: ...
