"""A task's rules: from signals to events, outcomes and rewards.

They take the array library as `xp`, so the same code judges one host environment in Python's own numbers, a vector
environment in NumPy and a compiled one in JAX.
"""

from types import SimpleNamespace
from typing import Any, NamedTuple

from oneiro.core.step import Array, Step
from oneiro.envs.tasks.settings import BUILT_IN_SIGNALS, OUTCOMES, OWN_REWARD, Ending, Event, Reward, Task

NUMBERS = SimpleNamespace(where=lambda condition, a, b: a if condition else b)
"""The `xp` of plain floats and booleans, which are many times quicker than arrays of one element."""
NONE, SUCCESS, FAILURE, TIMEOUT = range(len(OUTCOMES))
Numbers = dict[str, Array]


class Standing(NamedTuple):
    """All that is remembered of an episode, in floats."""

    signals: Numbers
    """NaN for one that `reset` did not give."""
    streaks: Numbers
    """For how many steps each event's conditions have held."""
    events: Numbers
    """How often each has happened."""
    returns: Numbers
    """What each source has paid."""
    outcome: Array


class Ruling(NamedTuple):
    standing: Standing
    reward: Array
    terminal: Array
    last: Array


class Referee:
    def __init__(self, task: Task, xp: Any) -> None:
        self._xp = xp
        # An event that another needs has no `during` of its own, and so comes first.
        ordered = sorted(task.events.items(), key=lambda pair: bool(pair[1].during))
        self._events = [(name, event, *next(iter(event.watched.items()))) for name, event in ordered]
        self._endings = [
            (number, task.endings.get(OUTCOMES[number], Ending())) for number in (TIMEOUT, SUCCESS, FAILURE)
        ]
        self._rewards = {OWN_REWARD: Reward()} | task.rewards
        self._signals = list(task.signals)

    def begin(self, readings: Numbers, zero: Array) -> Standing:
        counts = {name: zero for name, *_ in self._events}
        signals = readings | dict.fromkeys(BUILT_IN_SIGNALS, zero)
        return Standing(signals, counts, counts, dict.fromkeys(self._rewards, zero), zero)

    def judge(self, before: Standing, readings: Numbers, reward: Array, terminated: Array, truncated: Array) -> Ruling:
        """Rule on one simulator step, from the signals after it and what the environment itself reported."""
        where, old = self._xp.where, before.signals
        now = readings | {"steps": old["steps"] + 1, "reward": reward, "return": old["return"] + reward}
        now |= {"terminated": terminated * 1.0, "truncated": truncated * 1.0}

        happened: Numbers = {}
        streaks, events = {}, {}
        for name, event, kind, signal in self._events:
            holds = _holds(event, kind, old[signal], now[signal], happened)
            streaks[name] = (before.streaks[name] + 1) * holds
            happened[name] = streaks[name] >= event.held
            events[name] = before.events[name] + happened[name]

        # Each outcome overrules the one before it, at the same step or later.
        outcome, terminal, last = before.outcome, terminated, terminated | truncated
        for number, ending in self._endings:
            due = truncated if number == TIMEOUT else False
            for name in ending.when:
                due = due | happened[name]
            if number == TIMEOUT:
                due = due > terminated  # An episode that has ended by itself did not run out of time.
            if ending.ends:
                bootstraps = number == TIMEOUT if ending.bootstrap is None else ending.bootstrap
                terminal, last = where(due, not bootstraps, terminal), last | due
            stands = (outcome == FAILURE) | ((outcome == SUCCESS) & (number == TIMEOUT))
            outcome = where(due > stands, number, outcome)
        for number, _ in self._endings:
            happened[OUTCOMES[number]] = (outcome == number) & (before.outcome != number)

        paid = {name: self._pay(name, source, old, now, happened) for name, source in self._rewards.items()}
        returns = {name: before.returns[name] + amount for name, amount in paid.items()}
        return Ruling(Standing(now, streaks, events, returns, outcome), sum(paid.values()), terminal, last)

    def extras(self, standing: Standing) -> Numbers:
        """Return what `Step.extras` says of an episode, still in floats."""
        extras = {"score": standing.signals["return"], "outcome": standing.outcome}
        extras |= {f"signal/{name}": self.known(standing.signals[name]) for name in self._signals}
        extras |= {f"event/{name}": count for name, count in standing.events.items()}
        return extras | {f"reward/{name}": total for name, total in standing.returns.items()}

    def known(self, value: Array) -> Array:
        """Return 0 in place of NaN."""
        return self._xp.where(value == value, value, 0.0)

    def _pay(self, name: str, source: Reward, old: Numbers, now: Numbers, happened: Numbers) -> Array:
        where = self._xp.where
        if source.change:
            amount = self.known(now[source.change] - old[source.change])
        else:
            amount = now["reward"] if name == OWN_REWARD else now[source.value] if source.value else 1.0
        amount = amount * source.scale
        if source.clip:
            low, high = source.clip
            # Infinity times 0 is NaN, so a clip cannot hide a simulator that has diverged.
            amount = where(amount < low, low, where(amount > high, high, amount)) + amount * 0
        return where(happened[source.when], amount, 0.0) if source.when else amount


def earned(rows: Step) -> Array:
    """Return the sum of each episode's rewards so far: a task's, or else the environment's own."""
    if f"reward/{OWN_REWARD}" not in rows.extras:
        return rows.extras["score"]
    return sum(rows.extras[key] for key in sorted(rows.extras) if key.startswith("reward/"))


def is_whole(extra: str) -> bool:
    """Whether an extra is a count or a choice, which rows hold as int32."""
    return extra in ("outcome", "level") or extra.startswith("event/")


def _holds(event: Event, kind: str, old: Array, new: Array, happened: Numbers) -> Array:
    match kind:
        case "rose":
            holds = new > old
        case "fell":
            holds = new < old
        case "changed":
            holds = (new > old) | (new < old)  # Not so from NaN.
        case "unchanged":
            holds = new == old
        case _:
            holds = True
    if event.equals is not None:
        holds = holds & (new == event.equals)
    if event.above is not None:
        holds = holds & (new > event.above)
    if event.below is not None:
        holds = holds & (new < event.below)
    for other in event.during:
        holds = holds & happened[other]
    return holds
