"""How well a world model predicts recorded episodes, by horizon and beside what needs no model."""

from typing import Any

import jax
import numpy as np

from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import WorldModel
from oneiro.core.spec import Field
from oneiro.data.recordings import Recordings
from oneiro.models.rollouts import encode, require_decoder, rollout
from oneiro.numerics.trees import swap_axes

CONTEXT, HORIZON = 4, 15
_WINDOWS, _AT_ONCE, _TYPICAL_ROWS = 256, 32, 256
_ROUNDING = 1 / 12
"""The squared error of rounding to whole levels. As a floor, it keeps an exact frame's PSNR finite, at 58.9 dB."""
_ABOVE_BASELINE, _LOST_TO_SHUFFLING = 3, 2


def prediction_quality(model: WorldModel, recordings: Recordings, context: int, horizon: int) -> dict[str, Any]:
    """Show the model `context` rows of some windows, then only their actions. Every list has one entry a horizon."""
    require_decoder(model)
    seen, random = recordings.seen, np.random.default_rng(0)
    if seen.max() < 2:
        raise OneiroError("no episode has two observations, so there is nothing to predict")
    # Every horizon is measured on the same windows, so they are no longer than half of the episodes.
    typical = int(np.quantile(seen[seen > 1], 0.5, method="higher"))
    context = min(context, max(typical // 2, typical - horizon))
    horizon = min(horizon, typical - context)
    episode, offset = _spread(np.maximum(0, seen - context - horizon + 1), _WINDOWS, random)

    spec = recordings.spec
    fields = [field for field in spec.obs if field in model.spec.obs]
    usual = spec.newest_frame(recordings.read(*_spread(seen, _TYPICAL_ROWS, random), 1).obs)
    median, spread = ({f.key: reduce(usual[f.key], 0) for f in fields} for reduce in (np.median, np.std))
    acts = model.spec.actions == "real" and recordings.recorded.actions
    errors: dict[tuple[str, str], list[np.ndarray]] = {}
    for start in range(0, len(episode), _AT_ONCE):
        # The last group is filled up, so that nothing is compiled twice.
        group, count = np.arange(start, start + _AT_ONCE) % len(episode), min(_AT_ONCE, len(episode) - start)
        rows = swap_axes(recordings.read(episode[group], offset[group], context + horizon)._replace(extras={}))
        past, future = (jax.tree.map(lambda x, part=part: x[part], rows) for part in np.s_[:context, context:])
        seeing, dreaming = jax.random.split(jax.random.key(start))
        state = encode(model, model.initial(_AT_ONCE), past, seeing)
        dream = rollout(model, state, future.prev_action, dreaming)[1]
        guesses = {
            "model": spec.newest_frame(dream.obs),
            "last": {key: x[-1] for key, x in spec.newest_frame(past.obs).items()},
            "median": median,
        }
        if acts:
            order = random.permutation(horizon * _AT_ONCE).reshape(horizon, _AT_ONCE)
            shuffled = {key: x.reshape(-1, *x.shape[2:])[order] for key, x in future.prev_action.items()}
            guesses["shuffled"] = spec.newest_frame(rollout(model, state, shuffled, dreaming)[1].obs)
        for name, guess in guesses.items():
            for kind, error in _squared_errors(fields, guess, spec.newest_frame(future.obs), spread).items():
                errors.setdefault((kind, name), []).append(error[:, :count])
        errors.setdefault(("reward", "model"), []).append(np.abs(dream.reward - future.reward)[:, :count])
        errors.setdefault(("reward", "real"), []).append(future.reward[:, :count])

    joined = {key: np.concatenate(parts, 1) for key, parts in errors.items()}
    if not (model.spec.predicts_reward and recordings.recorded.rewards):
        del joined["reward", "model"]
    return {"windows": len(episode), "context": context, "horizon": list(range(1, horizon + 1))} | _report(joined)


def _spread(counts: np.ndarray, most: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Choose different places among `counts[i]` in each episode i."""
    ends = np.cumsum(counts)
    places = random.choice(ends[-1], min(most, ends[-1]), replace=False)
    episode = np.searchsorted(ends, places, "right")
    return episode, places - (ends - counts)[episode]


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


def _report(errors: dict[tuple[str, str], np.ndarray]) -> dict[str, list[Any] | None]:
    psnr = {n: 10 * np.log10(255**2 / x.clip(_ROUNDING)).mean(1) for (kind, n), x in errors.items() if kind == "image"}
    error = {name: np.sqrt(x.mean(1)) for (kind, name), x in errors.items() if kind == "vector"}
    report: dict[str, Any] = {}
    for name, values, better in (("psnr", psnr, np.maximum), ("error", error, np.minimum)):
        baseline = better(values["last"], values["median"]) if values else None
        report |= {name: values.get("model"), f"baseline_{name}": baseline, f"shuffled_{name}": values.get("shuffled")}
    report["predicts_well"] = None
    if psnr:
        heeds_actions = psnr["model"] - psnr.get("shuffled", -np.inf) >= _LOST_TO_SHUFFLING
        report["predicts_well"] = heeds_actions & (psnr["model"] - report["baseline_psnr"] >= _ABOVE_BASELINE)
    real, known = errors["reward", "real"], ("reward", "model") in errors
    report["reward_error"] = errors["reward", "model"].mean(1) if known else None
    report["baseline_reward_error"] = np.abs(real - np.median(real)).mean(1) if known else None
    return {name: None if values is None else values.tolist() for name, values in report.items()}
