"""The `task` section of a goal."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from oneiro.core.errors import suggest
from oneiro.core.settings import NOT_BOOLEAN, Count, Mistake, Names, Positive, Whole

BUILT_IN_SIGNALS = ("steps", "reward", "return", "terminated", "truncated")
OUTCOMES = ("none", "success", "failure", "timeout")
"""By their number in `extras["outcome"]`."""
OWN_REWARD = "env"

_Number = Annotated[float, NOT_BOOLEAN]
_Addresses = Annotated[
    tuple[Whole, ...], Field(min_length=1), BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]
_Range = Annotated[tuple[_Number, _Number], BeforeValidator(lambda v: (-v, v) if isinstance(v, int | float) else v)]


@dataclass(frozen=True, kw_only=True)
class Signal:
    """A number that is read at every simulator step, from one of `obs`, `info` and `ram`."""

    obs: str | None = None
    """A key of the observation; `obs` where it is a single array."""
    info: str | None = None
    """A key of `info`."""
    ram: _Addresses | None = None
    """An address, or several with the most significant first."""
    index: Whole | None = None
    """Which element of an array, counted row by row."""
    default: float | None = None
    """The value wherever `info` lacks the key."""
    encoding: Literal["unsigned", "signed", "digits", "bcd"] = "unsigned"
    """How bytes make a number; `digits` has one decimal digit in each, and `bcd` two."""


@dataclass(frozen=True, kw_only=True)
class Event:
    """Happens at every step where all its conditions hold. One of the first five names its signal."""

    signal: str | None = None
    """A signal, whether or not it changed."""
    rose: str | None = None
    """A signal that is higher than at the step before."""
    fell: str | None = None
    """A signal that is lower."""
    changed: str | None = None
    """A signal that is either."""
    unchanged: str | None = None
    """A signal that is neither."""
    equals: float | None = None
    """The signal has this value."""
    above: _Number | None = None
    """The signal is greater than this."""
    below: _Number | None = None
    """The signal is less than this."""
    during: Names = ()
    """Other events that must happen at the same step."""
    held: Count = 1
    """For how many simulator steps in a row all that must have held."""

    @property
    def watched(self) -> dict[str, str]:
        """From how a signal is watched to its name. A checked event has one entry."""
        kinds = ("signal", "rose", "fell", "changed", "unchanged")
        return {kind: name for kind in kinds if (name := getattr(self, kind)) is not None}


@dataclass(frozen=True, kw_only=True)
class Ending:
    """What brings an outcome about, and what follows from it."""

    when: Names = ()
    """Events, any of which is enough."""
    ends: bool = True
    """Whether the episode ends there. If not, the outcome is noted and play goes on."""
    bootstrap: bool | None = None
    """Whether the final state keeps its value, as at a time limit; by default only for `timeout`."""


@dataclass(frozen=True, kw_only=True)
class Reward:
    """One source of the reward that is trained on."""

    when: str | None = None
    """An event or an outcome; by default every step."""
    value: str | None = None
    """Pay this signal's value, in place of 1."""
    change: str | None = None
    """Pay this signal's change since the step before, in place of 1."""
    scale: _Number = 1.0
    """What that is multiplied by."""
    clip: _Range | None = None
    """Limits on the product at each step: [low, high], or one number for both signs."""


@dataclass(frozen=True, kw_only=True)
class Level:
    """One way in which an episode can start."""

    name: str | None = None
    """What reports call it; by default its state, its id or its `kwargs`."""
    weight: Positive = 1.0
    """Its share of training episodes, relative to the others'. Evaluation plays all alike."""
    state: str | None = None
    """One of the environment's `states`, which its `reset` is given as `options["state"]`."""
    id: str | None = None
    """Another environment with the same spaces."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    """Laid over the environment's own."""

    def __str__(self) -> str:
        arguments = ",".join(f"{name}={value}" for name, value in self.kwargs.items())
        return self.name or " ".join(filter(None, [self.id, arguments, self.state])) or "default"


_Ending = Annotated[Ending, BeforeValidator(lambda v: {"when": v} if isinstance(v, str | list) else v)]
_Level = Annotated[Level, BeforeValidator(lambda v: {"state": v} if isinstance(v, str) else v)]


@dataclass(frozen=True, kw_only=True)
class Task:
    """Rules laid over an environment. They count its own steps, before any `env.action_repeat`."""

    signals: dict[str, Signal] = field(default_factory=dict)
    """[Signals](#signals), by name."""
    events: dict[str, Event] = field(default_factory=dict)
    """[Events](#events), by name."""
    success: _Ending | None = None
    """An event, a list of them, or an [outcome](#outcomes)."""
    failure: _Ending | None = None
    """The same. It overrules success."""
    timeout: _Ending | None = None
    """The same. The environment's own time limit is always one."""
    rewards: dict[str, Reward] = field(default_factory=dict)
    """[Sources of reward](#rewards), by name. `env` is the environment's own, which is paid even if it is left out."""
    actions: tuple[Any, ...] = ()
    """A table for the agent to choose from: names, buttons joined by `+`, or values in the action space."""
    buttons: tuple[Names, ...] = ()
    """Groups of buttons. The table gains every combination that holds at most one of each group."""
    inputs: Names = ()
    """Signals that the agent observes, under the key `signals`."""
    levels: tuple[_Level, ...] = ()
    """Start states, or [levels](#levels), one of which each episode plays."""

    @property
    def endings(self) -> dict[str, Ending]:
        return {name: ending for name in OUTCOMES[1:] if (ending := getattr(self, name))}

    def mistakes(self) -> Iterator[Mistake]:
        """Yield what is wrong between its parts."""
        signals = [*self.signals, *BUILT_IN_SIGNALS]
        taken = {"signals": [*BUILT_IN_SIGNALS, "length"], "events": OUTCOMES, "rewards": ()}
        for section, reserved in taken.items():
            for name in getattr(self, section):
                if name in reserved or not name.isidentifier():
                    problem = "has a built-in name" if name in reserved else "is not a plain name"
                    yield f"{section}.{name}", problem, "choose another, of letters, digits and underscores"
        for name, signal in self.signals.items():
            if [signal.obs, signal.info, signal.ram].count(None) != 2:
                yield f"signals.{name}", "needs one source", "give exactly one of obs, info and ram"
        for name, event in self.events.items():
            yield from self._event_mistakes(f"events.{name}", event, signals)
        for name, ending in self.endings.items():
            if not ending.when and name != "timeout":
                yield name, "names no event", f"set {name}.when"
            yield from _unknown(name, "event", ending.when, self.events)
        for name, reward in self.rewards.items():
            place = f"rewards.{name}"
            yield from _unknown(f"{place}.when", "event", [reward.when], [*self.events, *self.endings, "timeout"])
            yield from _unknown(place, "signal", [reward.value, reward.change], signals)
            if sum(map(bool, [reward.value, reward.change, name == OWN_REWARD])) > 1:
                yield place, "has two amounts", "give value or change, and neither for the environment's own reward"
            if reward.clip and reward.clip[0] > reward.clip[1]:
                yield f"{place}.clip", "has its limits the wrong way round", "give [low, high] or a positive number"
        yield from _unknown("inputs", "signal", self.inputs, [*self.signals, "steps"])
        if len(set(map(str, self.levels))) < len(self.levels):
            yield "levels", "has two of the same name", "give each its own name; weight makes one more frequent"

    def _event_mistakes(self, place: str, event: Event, signals: list[str]) -> Iterator[Mistake]:
        if len(event.watched) != 1:
            yield place, "needs one signal", "give exactly one of signal, rose, fell, changed and unchanged"
        yield from _unknown(place, "signal", event.watched.values(), signals)
        if event.signal and event.equals is event.above is event.below is None:
            yield place, "has no condition", "add equals, above or below"
        yield from _unknown(f"{place}.during", "event", event.during, self.events)
        if any(self.events[other].during for other in event.during if other in self.events):
            yield f"{place}.during", "names an event that has a `during` itself", "list that one's events here too"


def _unknown(place: str, noun: str, used: Collection[str | None], known: Collection[str]) -> Iterator[Mistake]:
    for name in used:
        if name is not None and name not in known:
            fix = suggest(name, known, "" if known else f"declare it under {noun}s")
            yield place, f"names the unknown {noun} {name}", fix
