"""The commands under `oneiro data`, and their arguments."""

from typing import Annotated, Any

import typer

from oneiro.cli.options import Env, EpisodeLength, Json, SkipBad, Split
from oneiro.cli.output import respond

DatasetPath = Annotated[str, typer.Argument(metavar="DATASET", help="A folder, a file or hf://owner/name.")]

data_app = typer.Typer(help="Describe, convert, combine and check datasets.", rich_markup_mode=None)


@data_app.command("info")
def data_info(
    path: DatasetPath,
    sheet: Annotated[str | None, typer.Option("--sheet", metavar="FILE.png", help="Draw a contact sheet.")] = None,
    skip_bad: SkipBad = False,
    split: Split = None,
    episode_length: EpisodeLength = None,
    json: Json = False,
) -> None:
    """Show a dataset's episodes, lengths, returns and keys."""
    respond(json, "datasets", "info", path, sheet, _reading(split, episode_length, skip_bad))


@data_app.command("combine", help="Write the episodes of several datasets as one.")
@data_app.command("convert", help="Write a dataset in another format. The source is never changed.")
def data_write(
    paths: Annotated[list[str], typer.Argument(metavar="DATASET", help="In any formats; several need the same keys.")],
    out: Annotated[str, typer.Option(metavar="DATASET", help="A new or empty folder.")],
    format: Annotated[
        str, typer.Option("--format", metavar="oneiro|minari|lerobot|mp4", help="What to write.")
    ] = "oneiro",
    skip_bad: SkipBad = False,
    split: Split = None,
    episode_length: EpisodeLength = None,
    json: Json = False,
) -> None:
    respond(json, "datasets", "convert", paths, out, format, _reading(split, episode_length, skip_bad))


@data_app.command("verify")
def data_verify(
    path: DatasetPath,
    reexecute: Annotated[bool, typer.Option("--reexecute", help="Also repeat the actions from each seed.")] = False,
    env: Env = None,
    split: Split = None,
    episode_length: EpisodeLength = None,
    json: Json = False,
) -> None:
    """Read every episode whole, and name the bad ones.

    The exit status is 1 if there are any.
    """
    respond(json, "datasets", "verify", path, reexecute, env, _reading(split, episode_length))


def _reading(split: str | None, episode_length: int | None, skip_bad: bool = False) -> dict[str, Any]:
    return {"split": split, "episode_length": episode_length, "skip_bad": skip_bad}
