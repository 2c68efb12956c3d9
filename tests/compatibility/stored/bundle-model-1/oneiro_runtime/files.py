"""A bundle's manifest, and its files, each checked against its hash."""

import hashlib
import json
import os
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or __name__.startswith("oneiro."):
    from oneiro.core.errors import OneiroError as BundleError
else:

    class BundleError(Exception):
        """The first line is the cause, later lines the fix."""

        def __init__(self, *lines: str) -> None:
            super().__init__("\n".join(lines))


MANIFEST, FORMAT, VERSION = "manifest.json", "oneiro-bundle", 1
AGAIN = "export or download the bundle again"


def checksum(manifest: dict[str, Any]) -> str:
    """Return the hash of all that a manifest says, however it is laid out."""
    content = {key: value for key, value in manifest.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        cause = f"{folder} is not a bundle: it has no {MANIFEST}" if folder.exists() else f"there is no {folder}"
        raise BundleError(cause, "give the folder that `oneiro export` wrote")
    try:
        manifest = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise BundleError(f"{path} cannot be read: {getattr(error, 'strerror', error)}", AGAIN) from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise BundleError(f"{path} is not a bundle's manifest", "give the folder that `oneiro export` wrote")
    if isinstance(version := manifest.get("version"), int) and version > VERSION:
        raise BundleError(f"{path} has version {version}, and this oneiro reads {VERSION}", "upgrade oneiro")
    if manifest.get("checksum") != checksum(manifest) or not isinstance(manifest.get("files"), dict):
        raise BundleError(f"{path} is damaged or has been altered: it does not match its checksum", AGAIN)
    return manifest


class Files:
    """Opening a bundle checks all of its files, and runs none of them."""

    def __init__(self, folder: "str | os.PathLike[str]") -> None:
        self.folder = Path(os.path.expanduser(folder))  # noqa: PTH111
        self.manifest = read_manifest(self.folder)
        for name in self.manifest["files"]:
            self.read(name)

    def read(self, name: str) -> bytes:
        path, relative = self.folder / name, PurePosixPath(name.replace("\\", "/"))
        if name not in self.manifest["files"] or relative.is_absolute() or ".." in relative.parts or ":" in name:
            raise BundleError(f"{self.folder / MANIFEST} names {name}, which is not a file of the bundle", AGAIN)
        if not path.is_file():
            raise BundleError(f"{path} is missing", AGAIN)
        try:
            content = path.read_bytes()
        except OSError as error:
            raise BundleError(f"{path} cannot be read: {error.strerror}", AGAIN) from None
        if hashlib.sha256(content).hexdigest() != self.manifest["files"][name]:
            raise BundleError(f"{path} is damaged or has been altered: its hash is not the manifest's", AGAIN)
        return content
