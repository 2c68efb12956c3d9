"""`oneiro import-rom`."""

from pathlib import Path

from oneiro.cli.output import Answer, table
from oneiro.envs.suites.roms import import_roms


def import_rom(path: str) -> Answer:
    imported = {f"retro:{game}": str(rom) for game, rom in import_roms(Path(path).expanduser()).items()}
    return Answer({"imported": imported}, table(list(imported.items())))
