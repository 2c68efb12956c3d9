"""`oneiro dream`."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from oneiro.cli.output import Answer, table
from oneiro.core.errors import OneiroError
from oneiro.core.settings import Count, build
from oneiro.data import video
from oneiro.envs.seeds import BLOCK
from oneiro.runs import comparison_pictures
from oneiro.runs.comparison import Comparison, compare
from oneiro.runs.folder import shown
from oneiro.runs.run import checkpoint_choice, files_of

_FRAMES_A_SECOND = 10


@dataclass(frozen=True)
class _Options:
    episodes: Annotated[Count, Field(le=100)]
    context: Annotated[Count, Field(le=1000)]
    steps: Annotated[Count, Field(le=10_000)]
    seed: Annotated[int, Field(ge=0, le=BLOCK // 2)]


def dream(
    run: str, out: str | None, env: str | None, data: str | None, checkpoint: str, options: dict[str, Any]
) -> Answer:
    files, chosen = files_of(run), build(_Options, options, prefix="--")
    path = Path(out).expanduser() if out else shown(files.path) / "media" / "dream.mp4"
    video.check_destination(path)
    is_still = path.suffix.lower() == ".png"
    loaded = files.checkpoint(checkpoint_choice(checkpoint))
    episodes = compare(files, loaded, env=env, data=data, **vars(chosen) | ({"episodes": 1} if is_still else {}))
    if (longest := max(map(len, episodes))) <= chosen.context:
        raise OneiroError(
            f"every episode ended within the {chosen.context} rows that the model sees, so nothing was imagined",
            f"give --context {longest - 1} or less",
        )
    frames = itertools.chain.from_iterable(map(comparison_pictures.frames, episodes))
    video.write_frames(path, [comparison_pictures.still(episodes[0])] if is_still else frames, _FRAMES_A_SECOND)

    errors, imagined = _mean_errors(episodes), sum(max(0, len(episode) - chosen.context) for episode in episodes)
    report = {"run": str(shown(files.path)), "out": str(path), "episodes": len(episodes), "context": chosen.context}
    report |= {"imagined_steps": imagined, "mean_absolute_error": errors}
    rows = [
        ("model", f"{report['run']} at step {loaded.ledger.steps:,}"),
        ("imagined", f"{imagined:,} steps in {len(episodes)} episodes, each after seeing {chosen.context} rows"),
        ("mean error", ", ".join(f"{key} {error:.3g}" for key, error in errors.items())),
        ("wrote", str(path)),
    ]
    return Answer(report, table(rows))


def _mean_errors(episodes: list[Comparison]) -> dict[str, float]:
    """Over the imagined rows, in each observation's own units; for a discrete one, the share that is wrong."""
    errors = {}
    for field in episodes[0].fields:
        gaps = [(e.real[field.key].astype(float) - e.imagined[field.key])[e.context :] for e in episodes]
        gap = np.abs(np.concatenate(gaps))
        errors[field.key] = float((gap > 0 if field.kind == "discrete" else gap).mean())
    return errors
