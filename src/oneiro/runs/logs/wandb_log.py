"""Send a run to Weights & Biases. Its own variables, such as WANDB_MODE and WANDB_API_KEY, apply."""

import os
from pathlib import Path
from typing import Any

import wandb

from oneiro.runs.logs.follower import FOLDER, Position


class Log:
    def __init__(self, run: Path, settings: dict[str, Any], position: Position) -> None:
        entity, _, project = settings["trainer.wandb"].rpartition("/")
        self._step = max(position.sent.values(), default=-1) + 1
        self._run = wandb.init(
            entity=entity or None,
            project=project,
            id=position.id,
            resume="allow",
            name=os.environ.get("WANDB_NAME", run.name),
            dir=run / FOLDER,
            config=settings,
            allow_val_change=True,
            save_code=False,
            settings=wandb.Settings(console="off"),
        )

    def scalars(self, step: int, values: dict[str, float]) -> None:
        self._log(step, values)

    def media(self, step: int, name: str, file: Path) -> None:
        content = wandb.Video(str(file), format="mp4") if file.suffix == ".mp4" else wandb.Image(str(file))
        self._log(step, {f"media/{name}": content})

    def flush(self) -> None:
        """W&B's own service holds what has been logged."""

    def close(self, status: str) -> None:
        self._run.finish(exit_code=0 if status == "finished" else 1)

    def _log(self, step: int, values: dict[str, Any]) -> None:
        # W&B drops what comes for an earlier step, as a video may.
        self._step = max(self._step, step)
        self._run.log(values, step=self._step)
