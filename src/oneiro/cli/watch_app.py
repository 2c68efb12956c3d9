"""The commands that show what a run does: in videos, in pictures, as recordings and in a browser."""

from typing import Annotated

import typer

from oneiro.cli.options import Actions, Checkpoint, Data, Env, Json, Planner, PlannerSettings, Prompt, RunPath
from oneiro.cli.output import respond

watch_app = typer.Typer()


@watch_app.command()
def dream(
    run: RunPath,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="An .mp4, .gif or .png; by default RUN/media/dream.mp4.")
    ] = None,
    episodes: Annotated[int, typer.Option(metavar="N", help="Episodes, one after another.")] = 4,
    context: Annotated[int, typer.Option(metavar="N", help="Observations that the model sees first.")] = 2,
    horizon: Annotated[int, typer.Option("--horizon", metavar="N", help="The most steps that it then imagines.")] = 48,
    seed: Annotated[int, typer.Option(metavar="N", help="The first episode's seed.")] = 0,
    env: Env = None,
    data: Data = None,
    checkpoint: Checkpoint = "best",
    prompt: Prompt = None,
    json: Json = False,
) -> None:
    """Show real episodes beside what a run's world model imagines.

    Both get the same actions. Images come with their difference, other observations as a plot.
    From a --prompt there is nothing real to show, so each action is held in a panel of its own.
    """
    options = {"episodes": episodes, "context": context, "horizon": horizon, "seed": seed}
    respond(json, "dreaming", "dream", run, out, env, data, checkpoint, options, prompt)


@watch_app.command()
def sample(
    run: RunPath,
    out: Annotated[
        str | None, typer.Option(metavar="FILE|FOLDER", help="A .png grid or a folder; RUN/media/sample.png.")
    ] = None,
    count: Annotated[int | None, typer.Option(metavar="N", help="By default, four of each class.")] = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", metavar="NAME", help="May be repeated; the classes take turns.")
    ] = None,
    guidance: Annotated[float | None, typer.Option(metavar="X", help="1 is none; by default, the run's.")] = None,
    sampler: Annotated[str | None, typer.Option(metavar="ddpm|ddim", help="By default, the run's.")] = None,
    sampling_steps: Annotated[int | None, typer.Option(metavar="N", help="By default, the run's.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides the noise.")] = 0,
    checkpoint: Checkpoint = "best",
    json: Json = False,
) -> None:
    """Draw pictures with a run of dit."""
    options = {"count": count, "classes": classes, "seed": seed, "guidance": guidance, "sampler": sampler}
    respond(json, "sampling", "sample", run, out, checkpoint, options | {"sampling_steps": sampling_steps})


@watch_app.command()
def record(
    who: Annotated[str, typer.Argument(metavar="RUN|random", help="A run's agent, or random actions.")],
    out: Annotated[str, typer.Option(metavar="DATASET", help="A new folder, or a dataset to add to.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[env.KEY=VALUE]...", help="Such as env.pixels=true.")
    ] = None,
    planner: Planner = None,
    env: Env = None,
    episodes: Annotated[int, typer.Option(metavar="N", help="How many to add.")] = 10,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides the episodes' own seeds.")] = 0,
    actions: Actions = None,
    max_steps: Annotated[int | None, typer.Option(metavar="N", help="Cut an episode here.")] = None,
    checkpoint: Checkpoint = "best",
    json: Json = False,
) -> None:
    """Record episodes as a dataset, with their seeds."""
    options = {"episodes": episodes, "seed": seed, "actions": actions, "max_steps": max_steps}
    respond(json, "recording", "record", who, overrides or [], out, env, checkpoint, options, planner)


@watch_app.command()
def play(
    path: Annotated[
        str | None, typer.Argument(metavar="[RUN|FOLDER|DATASET]", help="By default, the working folder.")
    ] = None,
    settings: PlannerSettings = None,
    planner: Planner = None,
    port: Annotated[int | None, typer.Option(metavar="N", help="By default 8642, or the next free one.")] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback gets a token.")] = "127.0.0.1",
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    env: Env = None,
    prompt: Prompt = None,
) -> None:
    """Watch agents in a browser, take the controls, and step into their dreams."""
    respond(False, "playing", "play", path, host, port, browser, env, prompt, (planner, settings or []))
