"""The user's own ROMs: recognise them by stable-retro's hashes, keep them, and find them again."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from oneiro.core.errors import OneiroError, nearest, warn
from oneiro.core.extras import import_extra

_LARGEST = 2**25  # stable-retro knows no larger game.
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)  # The last is a password or an unknown method.


def rom_folder() -> Path:
    """Return where ROMs are kept, a folder for each game. stable-retro reads it as a custom integration."""
    return platformdirs.user_data_path("oneiro") / "roms"


def game_files(game: str, pattern: str) -> list[Path]:
    """Return a game's files, the user's before stable-retro's. The game may be a pattern too."""
    shipped = Path(import_extra("stable_retro", "retro").data.path(), "stable")
    return [file for folder in (rom_folder(), shipped) for file in sorted(folder.glob(f"{game}/{pattern}"))]


def require_rom(game: str) -> None:
    """Refuse a game whose ROM is missing, or is not the one that its addresses and states were made for."""
    hashes = game_files(game, "rom.sha")[0].read_text().split()
    fix = f"run `oneiro import-rom FILE` on your own copy, whose SHA-1 must be {' or '.join(hashes)}"
    if not (found := game_files(game, _rom_name(game))):
        raise OneiroError(f"retro:{game} needs its ROM, which stable-retro does not bring", fix)
    if _hash(found[0].name, found[0].read_bytes()) not in hashes:
        raise OneiroError(f"{found[0]} is not the ROM that retro:{game} was made for", fix)


def import_roms(path: Path) -> dict[str, Path]:
    """Copy every known ROM in a file, a zip archive or a folder of those. Return where each game's now lies."""
    if not path.exists():
        raise OneiroError(f"there is no file or folder {path}", "name a ROM, a zip archive, or a folder of them")
    hashes = {file.parent.name: file.read_text().split() for file in reversed(game_files("*", "rom.sha"))}
    imported, found = {}, ""
    try:
        for name, content in _contents(path):
            found = _hash(name, content)
            for game in (game for game, known in hashes.items() if found in known):
                rom = rom_folder() / game / _rom_name(game)
                if _hash(rom.name, content) != found:  # A NES game without its header has the right hash, but no use.
                    continue
                imported[game] = rom
                rom.parent.mkdir(parents=True, exist_ok=True)
                rom.write_bytes(content)
    except OSError as error:
        raise OneiroError(f"importing {path} failed: {error}", "check the file, and that the disk has room") from None
    if imported:
        return imported
    if path.is_dir() or not found:
        raise OneiroError(f"{path} holds no ROM that stable-retro knows", "name one file to see its hash")
    by_title = {game.partition("-")[0]: game for game in hashes}
    title = nearest(re.sub(r"\(.*|\W", "", path.stem), by_title)
    wanted = f"; {by_title[title]} needs {' or '.join(hashes[by_title[title]])}" if title else ""
    raise OneiroError(
        f"{path} is no ROM that stable-retro knows: its SHA-1 is {found}",
        f"use an unmodified dump of the right region and revision, with its console's file ending{wanted}",
    )


def _contents(path: Path) -> Iterator[tuple[str, bytes]]:
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if not file.is_file():
            continue
        if file.stat().st_size <= _LARGEST:
            yield file.name, file.read_bytes()  # An arcade game is a whole archive.
        if file.suffix.lower() != ".zip":
            continue
        try:
            with zipfile.ZipFile(file) as archive:
                members = [member for member in archive.infolist() if 0 < member.file_size <= _LARGEST]
                yield from ((member.filename, archive.read(member)) for member in members)
        except _UNREADABLE as error:
            if file == path:
                raise OneiroError(
                    f"{file} cannot be unpacked: {error}", "unpack it yourself, and name the ROM"
                ) from None
            warn(f"skipped {file}, which cannot be unpacked: {error}")


def _hash(name: str, content: bytes) -> str:
    """Return the SHA-1, which for the NES leaves out the file's header."""
    return import_extra("stable_retro", "retro").data.groom_rom(name, io.BytesIO(content))[1]


def _rom_name(game: str) -> str:
    for metadata in game_files(game, "metadata.json")[:1]:
        if name := json.loads(metadata.read_text()).get("original_rom_name"):
            return name
    console = re.sub(r"-v\d+$", "", game).rpartition("-")[2]
    consoles = import_extra("stable_retro", "retro").data.EMU_INFO
    return f"rom.{consoles[console]['ext'][0] if console in consoles else 'zip'}"
