"""Check a mapping against an environment's fields, and find where each agent's part of them lies."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from oneiro.agents.mappings import BODIES, Member, require_sizes
from oneiro.core.errors import OneiroError, suggest
from oneiro.core.spec import Field, Spec, is_privileged


class Role(NamedTuple):
    """A `Member` with indices alone. They count through the fields in key order, and a picture counts as one."""

    name: str
    actuators: tuple[int, ...]
    observations: tuple[int, ...]


def cast_roles(mapping: str | Sequence[Member] | None, spec: Spec) -> tuple[Role, ...]:
    seen, driven = elements(spec.select().obs, spec.frames), elements(spec.action)
    if isinstance(mapping, str):
        require_sizes(mapping, len(seen), len(driven))
        mapping = BODIES[mapping].members()
    roles = tuple(
        Role(
            member.name,
            _indices(member.name, "actuator", member.actuators, driven),
            tuple(dict.fromkeys(_indices(member.name, "observation", member.observations, seen))),
        )
        for member in mapping or _by_top_key(seen, driven)
    )
    names = [role.name for role in roles]
    if twice := [name for name in names if names.count(name) > 1]:
        raise OneiroError(f"algo.mapping has two agents named {twice[0]}", "rename one")
    for index in range(len(driven)):
        owners = [role.name for role in roles for _ in range(role.actuators.count(index))]
        if len(owners) != 1:
            raise OneiroError(
                f"algo.mapping gives actuator {index} to {' and to '.join(owners) or 'no agent'}",
                f"give each of the actuators 0 to {len(driven) - 1} to exactly one agent",
            )
    return roles


def elements(fields: Sequence[Field], frames: int = 1) -> list[Field]:
    """Return the field of each index."""
    return [field for field in fields for _ in range(1 if field.kind == "image" else field.size // frames)]


def columns(
    fields: Sequence[Field], widths: Sequence[int], chosen: Sequence[Sequence[int]], frames: int = 1
) -> list[list[int]]:
    """Return where each agent's indices lie in a vector of these fields: all their classes, in all their frames."""
    spans, start = [], 0
    for field, width in zip(fields, widths, strict=True):
        sizes = [width] if field.kind == "image" else field.classes or [1] * field.size
        pieces, count = np.split(start + np.arange(width), np.cumsum(sizes)[:-1]), len(elements([field], frames))
        spans += [np.concatenate(pieces[index::count]).tolist() for index in range(count)]
        start += width
    return [[column for index in indices for column in spans[index]] for indices in chosen]


def _by_top_key(seen: list[Field], driven: list[Field]) -> list[Member]:
    """Return an agent for each top-level key of the action if all of those are observed too, or else one in all."""
    observed, acted = ([field.key.partition("/")[0] for field in fields] for fields in (seen, driven))
    if not set(acted) <= set(observed):
        return [Member("agent", ("*",), ("*",))]

    def places(keys: list[str], wanted: set[str]) -> tuple[int, ...]:
        return tuple(index for index, key in enumerate(keys) if key in wanted)

    common = places(observed, set(observed) - set(acted))
    return [Member(name, places(acted, {name}), places(observed, {name}) + common) for name in dict.fromkeys(acted)]


def _indices(agent: str, noun: str, entries: Sequence[int | str], fields: list[Field]) -> tuple[int, ...]:
    found = []
    for entry in entries:
        cause = f"algo.mapping gives {agent} the {noun} {entry}"
        if isinstance(entry, int):
            if not 0 <= entry < len(fields):
                raise OneiroError(f"{cause}, which is out of range", f"the {noun}s are 0 to {len(fields) - 1}")
            found.append(entry)
        elif matches := [i for i, field in enumerate(fields) if fnmatchcase(f"{field.key}/", f"{entry}/*")]:
            found += matches
        elif is_privileged(entry):
            raise OneiroError(f"{cause}, which is for the critic alone", "leave it out")
        else:
            raise OneiroError(f"{cause}, which does not exist", suggest(entry, {field.key for field in fields}))
    return tuple(found)
