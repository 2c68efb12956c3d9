"""`oneiro train` and `oneiro resume`."""

from oneiro.cli.output import Answer
from oneiro.cli.summary import summarise
from oneiro.runs.training import continue_run, start_run
from oneiro.runs.yaml_files import parse_overrides


def train(recipe: str, overrides: list[str], out: str | None) -> Answer:
    return summarise(start_run(recipe, parse_overrides(overrides), out, callbacks=(), quiet=False))


def resume(run: str, overrides: list[str]) -> Answer:
    return summarise(continue_run(run, parse_overrides(overrides), callbacks=(), quiet=False))
