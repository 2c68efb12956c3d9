"""From a task's `actions` and `buttons` to a table."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from oneiro.core.errors import OneiroError, blaming, suggest
from oneiro.core.spaces import Choices, FlatSpace
from oneiro.envs.given import checked_action
from oneiro.envs.tasks.settings import Task

_NOTHING = "NOOP"
_MOST_ROWS = 4096


def action_table(task: Task, space: spaces.Space, names: Sequence[str] = ()) -> Choices | None:
    """`names` are those of the buttons of a `MultiBinary` space, or of the values of a `Discrete` one."""
    if not (task.actions or task.buttons):
        return None
    if np.prod([len(group) + 1.0 for group in task.buttons]) > _MOST_ROWS:
        raise OneiroError(f"task.buttons makes more than {_MOST_ROWS:,} combinations", "join some groups")
    combinations = itertools.product(*((None, *group) for group in task.buttons)) if task.buttons else ()
    rows = [*task.actions, *("+".join(filter(None, held)) or _NOTHING for held in combinations)]
    flat, values = FlatSpace(space, "action"), []
    with blaming("in the task's action table"):
        for row in rows:
            value = checked_action(flat, _named(row, space, names) if isinstance(row, str) else row)
            if not all(leaf.contains(value[key]) for key, leaf in flat.leaves.items()):
                raise OneiroError(f"the action {row!r} is out of bounds", f"give one from {space}")
            values.append(value)
    return Choices(space, list(map(str, rows)), {key: [value[key] for value in values] for key in flat.leaves})


def table_mask(table: Choices, mask: Any) -> Any:
    """Return which rows a mask over the environment's own `Discrete` action allows."""
    if not isinstance(table.original, spaces.Discrete):
        raise OneiroError("an action mask needs a single Discrete action", "set env.action_mask=false")
    return mask[..., table.rows["action"] - table.original.start]


def _named(row: str, space: spaces.Space, names: Sequence[str]) -> Any:
    known = {name.upper(): index for index, name in enumerate(names)}
    has_buttons = isinstance(space, spaces.MultiBinary)
    if not known or not (has_buttons or isinstance(space, spaces.Discrete)):
        raise OneiroError(f"the environment has no names for its actions, such as {row}", f"give values from {space}")
    words = [word.strip().upper() for word in row.split("+")]
    if has_buttons:
        words = [word for word in words if word != _NOTHING]
    else:
        # Atari runs the buttons of an action together, as in UPFIRE.
        joined = (glue.join(order) for order in itertools.permutations(words[:6]) for glue in ("+", ""))
        words = [next((name for name in joined if name in known), row.upper())]
    for word in words:
        if word not in known:
            raise OneiroError(f"unknown {'button' if has_buttons else 'action'} {word}", suggest(word, names))
    if isinstance(space, spaces.Discrete):
        return int(space.start) + known[words[0]]
    return np.isin(np.arange(len(names)), [known[word] for word in words]).astype(np.int8)
