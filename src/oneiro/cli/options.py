"""Options that commands of both groups take."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
Env = Annotated[str | None, typer.Option(metavar="ID", help="Play in this environment instead.")]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Leave out episodes that cannot be read, and count them.")]
