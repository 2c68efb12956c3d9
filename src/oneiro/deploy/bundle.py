"""A bundle, opened from its folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from oneiro.data.hub import local_folder
from oneiro.data.places import PathLike
from oneiro.deploy.inspection import refuse_unlisted_code, require_complete
from oneiro.deploy.runtime import Agent, Files, Model
from oneiro.deploy.runtime.files import MANIFEST

if TYPE_CHECKING:
    from oneiro.envs.make import Factory
    from oneiro.runs.evaluation import Report
    from oneiro.runs.goal import GoalLike


class Bundle:
    """An exported agent or world model. Get one from `export` or `open_bundle`. Acting with it imports no JAX."""

    def __init__(self, files: Files) -> None:
        self._files = files

    def __repr__(self) -> str:
        return f"Bundle({str(self.path)!r}, part={self.manifest['part']!r}, runtime={self.manifest['runtime']!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def path(self) -> Path:
        return self._files.folder

    @property
    def manifest(self) -> dict[str, Any]:
        return self._files.manifest

    def agent(self, *, seed: int | None = None, threads: int = 1) -> Agent:
        """Return the runtime's own `Agent`, with `reset` and `act` as a run's has. `seed` fixes any draws."""
        return Agent(self._files, seed=seed, threads=threads)

    def world_model(self, *, seed: int | None = None, threads: int = 1) -> Model:
        """Return the runtime's own `Model`, with `start`, `observe`, `step` and `decode`."""
        return Model(self._files, seed=seed, threads=threads)

    def evaluate(
        self, *, env: "str | Factory | None" = None, goal: "GoalLike | None" = None, episodes: int | None = None
    ) -> "Report":
        """Play the agent in its own runtime under its goal, or under `goal`, as `oneiro.evaluate` plays a run's."""
        from oneiro.deploy.judging import evaluate

        return evaluate(self._files, env, goal, episodes)


def open_bundle(path: PathLike) -> Bundle:
    """Open a bundle's folder, or `hf://owner/name`, and check each file against its hash. No code from it is run."""
    return Bundle(bundle_files(path))


def bundle_files(path: PathLike) -> Files:
    files = Files(local_folder(path))
    require_complete(files.manifest, files.folder)
    refuse_unlisted_code(files.manifest, files.folder)
    return files


def is_bundle(path: PathLike) -> bool:
    """A checkpoint and some datasets have a manifest too. One that is damaged still shows by the files beside it."""
    folder = local_folder(path)
    if (folder / "oneiro_runtime").is_dir():
        return True
    try:
        with (folder / MANIFEST).open("rb") as file:
            return b'"oneiro-bundle"' in file.read(4096)
    except OSError:
        return False
