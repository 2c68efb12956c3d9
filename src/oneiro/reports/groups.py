"""Runs that differ only in their seed form a group, which is named by what sets it apart from the others."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from oneiro.reports.entries import Entry
from oneiro.reports.protocols import canonical, written

_MOST_IN_A_NAME = 3


@dataclass(frozen=True)
class Group:
    name: str
    differences: dict[str, Any]
    """Its settings that are not the same in all groups, leaving out those that no other algorithm could have."""
    entries: list[Entry]


def recipe_of(entry: Entry, ignored: Collection[str]) -> dict[str, Any]:
    """Return the settings that decide a run's group. They are the same on every task of a suite."""
    settings, judged_in = dict(entry.settings), entry.protocol and entry.protocol.env
    trained_in = str(settings.pop("env.id", None) or "")
    if judged_in and trained_in != judged_in:
        settings["env.id"] = trained_in.replace(judged_in, "*")
    apart = ("seed.", "goal.", *(f"{name}." for name in ignored))
    return {key: x for key, x in settings.items() if x not in (None, {}) and not f"{key}.".startswith(apart)}


def form_groups(entries: Iterable[Entry], ignored: Collection[str]) -> list[Group]:
    members, recipes = defaultdict[str, list[Entry]](list), {}
    for entry in entries:
        recipe = recipe_of(entry, ignored)
        recipes[key := canonical(recipe)] = recipe
        members[key].append(entry)
    by_algorithm = defaultdict[str, list[dict[str, Any]]](list)
    for recipe in recipes.values():
        by_algorithm[_algorithm(recipe)].append(recipe)
    shared = {key for key in _varying(recipes.values()) if not key.startswith("algo.")}
    own = {name: _varying(some) for name, some in by_algorithm.items()}
    named = {name: _for_names(own[name], some) for name, some in by_algorithm.items()}
    groups, taken = [], Counter[str]()
    for key, recipe in recipes.items():
        algorithm = _algorithm(recipe)
        name = _name(algorithm, {setting: recipe[setting] for setting in named[algorithm] if setting in recipe})
        taken[name] += 1
        differences = {setting: x for setting, x in recipe.items() if setting in shared or setting in own[algorithm]}
        groups.append(Group(name + f" #{taken[name]}" * (taken[name] > 1), differences, members[key]))
    return groups


def _algorithm(recipe: Mapping[str, Any]) -> str:
    return str(recipe.get("algo.name", "all"))


def _varying(recipes: Collection[Mapping[str, Any]]) -> list[str]:
    """Return the settings that differ: a preset first, since it implies others, then those with the most values."""
    counts = {}
    for key in dict.fromkeys(key for recipe in recipes for key in recipe):
        counts[key] = len({repr(recipe.get(key)) for recipe in recipes})
    return sorted((key for key in counts if counts[key] > 1), key=lambda key: (key != "algo.preset", -counts[key], key))


def _for_names(varying: list[str], recipes: Collection[Mapping[str, Any]]) -> list[str]:
    """The trainer's settings matter least, so they are named only where nothing else tells two groups apart."""
    others = [key for key in varying if not key.startswith("trainer.")]
    is_enough = len({repr([recipe.get(key) for key in others]) for recipe in recipes}) == len(recipes)
    return others if is_enough else varying


def _name(algorithm: str, settings: Mapping[str, Any]) -> str:
    words = [f"{key.removeprefix('algo.')}={written(value)}" for key, value in settings.items()]
    if len(words) > _MOST_IN_A_NAME:
        words[_MOST_IN_A_NAME - 1 :] = [f"+{len(words) - _MOST_IN_A_NAME + 1} more"]
    return " ".join([algorithm, *words])
