"""How well a world model predicts recorded episodes, by horizon and beside what needs no model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from oneiro.core.abilities import decodes
from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import PyTree, WorldModel
from oneiro.core.spec import Field
from oneiro.core.step import Step
from oneiro.data.recordings import Recordings
from oneiro.models.rollouts import encode, rollout, states_along, with_own_actions
from oneiro.numerics.similarity import SSIM_WINDOW, ssim
from oneiro.numerics.trees import swap_axes
from oneiro.runs.action_maps import mapping_quality
from oneiro.runs.network_measures import Judge, joined_reports

CONTEXT, HORIZON, WINDOWS = 4, 15, 256
_AT_ONCE, _TYPICAL_ROWS, _MOST_REWARDS = 32, 256, 16
_ROUNDING = 1 / 12
"""The squared error of rounding to whole levels. As a floor, it keeps an exact frame's PSNR finite, at 58.9 dB."""
_ABOVE_BASELINE, _LOST_TO_SHUFFLING = 3, 2

Tables = dict[tuple[str, str], np.ndarray]
"""(time, windows) arrays, by what was measured and whose guess it was."""


def prediction_quality(
    model: WorldModel,
    recordings: Recordings,
    context: int,
    horizon: int,
    windows: int = WINDOWS,
    judges: Sequence[Judge] = (),
) -> dict[str, Any]:
    """Show the model `context` rows of some windows, then only their actions. Every list has one entry a horizon.

    Latent actions are inferred from the real frames. A model without a decoder is measured on its own states.
    """
    seen, spec, random = recordings.seen, recordings.spec, np.random.default_rng(0)
    if seen.max() < 2:
        raise OneiroError("no episode has two observations, so there is nothing to predict")
    # Every horizon is measured on the same windows, so they are no longer than half of the episodes.
    typical = int(np.quantile(seen[seen > 1], 0.5, method="higher"))
    context = min(context, max(typical // 2, typical - horizon))
    horizon = min(horizon, typical - context)
    episode, offset = spread_over(np.maximum(0, seen - context - horizon + 1), windows, random)

    fields = [field for field in spec.obs if field in model.spec.obs and decodes(model)]
    pictures = [field.key for field in fields if field.kind == "image"]
    usual = spec.newest_frame(recordings.read(*spread_over(seen, _TYPICAL_ROWS, random), 1).obs)
    median, spread = ({f.key: reduce(usual[f.key], 0)[None] for f in fields} for reduce in (np.median, np.std))
    parts: defaultdict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    for count, past, future, state, key in _groups(model, recordings, episode, offset, context, horizon):
        dream, real = rollout(model, state, future.prev_action, key)[1], spec.newest_frame(future.obs)
        last = {name: x[-1:] for name, x in spec.newest_frame(past.obs).items()}
        guesses = {"model": spec.newest_frame(dream.obs), "last": last, "median": median}
        found = _outcomes(model, dream, future) | _similarities(pictures, guesses, real)
        found |= {} if fields else _state_errors(model, state, future, key)
        for judge in judges:
            judge.add({name: {k: x[k][:, :count] for k in pictures} for name, x in (guesses | {"real": real}).items()})
        if model.spec.actions == "latent" or (model.spec.actions == "real" and recordings.recorded.actions):
            order = random.permutation(horizon * _AT_ONCE).reshape(horizon, _AT_ONCE)
            shuffled = {name: x.reshape(-1, *x.shape[2:])[order] for name, x in future.prev_action.items()}
            guesses["shuffled"] = spec.newest_frame(rollout(model, state, shuffled, key)[1].obs)
            differ = [(x != future.prev_action[k]).reshape(*order.shape, -1).any(-1) for k, x in shuffled.items()]
            found["changed", "shuffled"] = np.logical_or.accumulate(np.any(differ, 0))
        for name, guess in guesses.items():
            found |= {(kind, name): error for kind, error in _squared_errors(fields, guess, real, spread).items()}
        for name_pair, table in found.items():
            parts[name_pair].append(np.asarray(table)[:, :count])

    tables = {name_pair: np.concatenate(each, 1) for name_pair, each in parts.items()}
    lists = _observation_lists(tables) | _outcome_lists(model, recordings, tables, context, windows)
    report = {"windows": len(episode), "context": context, "horizon": list(range(1, horizon + 1))}
    if model.spec.actions == "latent" and recordings.recorded.actions:
        report["latent_actions"] = mapping_quality(model, recordings)
    return report | {name: _plain(values) for name, values in lists.items()} | joined_reports(judges)


def spread_over(counts: np.ndarray, most: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Choose different places among `counts[i]` in each episode i."""
    ends = np.cumsum(counts)
    places = random.choice(ends[-1], min(most, ends[-1]), replace=False)
    episode = np.searchsorted(ends, places, "right")
    return episode, places - (ends - counts)[episode]


def _groups(
    model: WorldModel, recordings: Recordings, episode: np.ndarray, offset: np.ndarray, context: int, horizon: int
) -> Iterator[tuple[int, Step, Step, PyTree, Any]]:
    """Yield how many windows of a group are new, their past and future, the state between those, and a key."""
    for start in range(0, len(episode), _AT_ONCE):
        # The last group is filled up, so that nothing is compiled twice.
        group, count = np.arange(start, start + _AT_ONCE) % len(episode), min(_AT_ONCE, len(episode) - start)
        rows = with_own_actions(model, swap_axes(recordings.read(episode[group], offset[group], context + horizon)))
        past, future = (jax.tree.map(lambda x, part=part: x[part], rows) for part in np.s_[:context, context:])
        seeing, dreaming = jax.random.split(jax.random.key(start))
        yield count, past, future, encode(model, model.initial(_AT_ONCE), past._replace(extras={}), seeing), dreaming


def _squared_errors(fields: list[Field], guess: Any, real: Any, spread: Any) -> dict[str, np.ndarray]:
    """Return (time, batch) means: over all pixels in levels, and over all other numbers in their own deviations."""
    parts: dict[str, list[np.ndarray]] = {}
    for field in fields:
        gap = np.asarray(guess[field.key], np.float32) - real[field.key]
        if field.kind == "continuous":
            gap /= np.where(spread[field.key] > 1e-6, spread[field.key], 1)
        squared = gap != 0 if field.kind == "discrete" else gap**2
        parts.setdefault("image" if field.kind == "image" else "vector", []).append(squared.reshape(*gap.shape[:2], -1))
    return {kind: np.concatenate(each, -1).mean(-1) for kind, each in parts.items()}


def _state_errors(model: WorldModel, start: PyTree, future: Step, key: Any) -> Tables:
    """Return how far the imagined states are from those that see the future, and how far the start is."""
    seeing, imagined = states_along(model, start, future._replace(extras={}), key)

    def squared_distance(guess: PyTree) -> np.ndarray:
        gaps = jax.tree.leaves(jax.tree.map(lambda x, y: np.float32(x) - np.float32(y), seeing, guess))
        return np.sum([(gap**2).reshape(*gap.shape[:2], -1).sum(-1) for gap in gaps], 0)

    return {("state", "model"): squared_distance(imagined), ("state", "last"): squared_distance(start)}


def _similarities(pictures: list[str], guesses: dict[str, Any], real: Any) -> Tables:
    """Return the SSIM, averaged over the cameras that are large enough to have one."""

    def by_time(guess: Any, frames: np.ndarray) -> list[Any]:
        return [ssim(*pair) for pair in zip(np.broadcast_to(np.float32(guess), frames.shape), frames, strict=True)]

    keys = [key for key in pictures if min(real[key].shape[2:4]) >= SSIM_WINDOW]
    return {("ssim", name): np.mean([by_time(x[k], real[k]) for k in keys], 0) for name, x in guesses.items() if keys}


def _observation_lists(tables: Tables) -> dict[str, Any]:
    def of(wanted: str) -> dict[str, np.ndarray]:
        return {name: x for (kind, name), x in tables.items() if kind == wanted}

    psnr = {name: 10 * np.log10(255**2 / x.clip(_ROUNDING)).mean(1) for name, x in of("image").items()}
    error = {name: np.sqrt(x.mean(1)) for name, x in of("vector").items()}
    similarity = {name: x.mean(1) for name, x in of("ssim").items()}
    lists: dict[str, Any] = {}
    for name, values, better in (("psnr", psnr, max), ("error", error, min), ("ssim", similarity, max)):
        baseline = np.array(list(map(better, values["last"], values["median"]))) if values else None
        lists |= {name: values.get("model"), f"baseline_{name}": baseline}
    lists |= {"shuffled_psnr": psnr.get("shuffled"), "shuffled_error": error.get("shuffled")}
    states = {name: np.sqrt(x.mean(1)) for name, x in of("state").items()}
    lists |= {"state_error": states.get("model"), "baseline_state_error": states.get("last")}
    lists |= {"predicts_well": None, "action_accuracy": None}
    if psnr:
        heeds_actions = psnr["model"] - psnr.get("shuffled", -np.inf) >= _LOST_TO_SHUFFLING
        lists["predicts_well"] = heeds_actions & (psnr["model"] - lists["baseline_psnr"] >= _ABOVE_BASELINE)
    if "shuffled" in (errors := of("image") or of("vector")):
        wins = (1 + np.sign(errors["shuffled"] - errors["model"])) / 2
        lists["action_accuracy"] = _means(wins, tables["changed", "shuffled"])
    return lists


def _outcomes(model: WorldModel, dream: Any, future: Step) -> Tables:
    guessed = {("reward", "model"): dream.reward, ("end", "model"): dream.end}
    real = {("reward", "real"): _as_predicted(model, future.reward), ("end", "real"): future.terminal}
    return guessed | real | {("reached", "real"): ~future.extras["padding"]}


def _as_predicted(model: WorldModel, rewards: np.ndarray) -> np.ndarray:
    return np.sign(rewards) if model.spec.reward_signs else rewards


def _outcome_lists(
    model: WorldModel, recordings: Recordings, tables: Tables, context: int, windows: int
) -> dict[str, Any]:
    names = ("reward_error", "return_error", "reward_accuracy", "end_accuracy")
    lists: dict[str, Any] = {prefix + name: None for name in names for prefix in ("", "baseline_")}
    classes = {"end": np.arange(2)} if model.spec.predicts_end else {}
    if model.spec.predicts_reward and (rewards := recordings.cache.reward) is not None:
        real = tables["reward", "real"]
        lists["reward_error"] = np.abs(tables["reward", "model"] - real).mean(1)
        lists["baseline_reward_error"] = np.abs(real - np.median(real)).mean(1)
        totals = real.cumsum(0)
        lists["return_error"] = np.abs(tables["reward", "model"].cumsum(0) - totals).mean(1)
        lists["baseline_return_error"] = np.abs(totals - np.median(totals, 1, keepdims=True)).mean(1)
        classes |= (
            {"reward": values} if len(values := np.unique(_as_predicted(model, rewards))) <= _MOST_REWARDS else {}
        )
    if not classes:
        return lists

    # The windows so far can end only at their last step. These are placed to end at each of the others too.
    records, horizon, groups = recordings.episodes, len(tables["end", "real"]), [tables]
    room = records["terminated"] * (records["rows"] - context).clip(0, horizon)
    episode, lead = spread_over(room, windows, np.random.default_rng(1))
    offset = records["rows"][episode] - context - lead - 1
    for count, _, future, state, key in _groups(model, recordings, episode, offset, context, horizon):
        found = _outcomes(model, rollout(model, state, future.prev_action, key)[1], future)
        groups.append({name: np.asarray(x)[:, :count] for name, x in found.items()})
    for kind, values in classes.items():
        wanted = ((kind, "model"), (kind, "real"), ("reached", "real"))
        guess, real, reached = (np.concatenate([group[name] for group in groups], 1) for name in wanted)
        nearest = values[np.abs(guess[..., None] - values).argmin(-1)]
        recalls = np.array([_means(nearest == value, reached & (real == value)) for value in values])
        lists[f"{kind}_accuracy"] = np.nanmean(recalls, 0)
        lists[f"baseline_{kind}_accuracy"] = 1 / np.isfinite(recalls).sum(0)
    return lists


def _means(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Average over the windows that count. Where none does, give NaN."""
    return (values * counted).sum(1) / np.where(counted.any(1), counted.sum(1), np.nan)


def _plain(values: np.ndarray | None) -> list[Any] | None:
    return None if values is None else [None if np.isnan(x) else x for x in values.tolist()]
