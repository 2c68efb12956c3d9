"""Datasets on the Hugging Face Hub, which its own client downloads and caches."""

import glob
import re
from pathlib import Path
from urllib.parse import unquote

from oneiro.core.errors import OneiroError
from oneiro.core.extras import import_extra

_NAME = r"\w(?:[\w.-]{0,94}\w)?"
_ADDRESS = re.compile(
    rf"hf://(?:datasets/)?+(?P<repository>{_NAME}/{_NAME})"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?(?:/(?P<path>.*))?",
    re.ASCII,
)
_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"


def download(address: str) -> Path:
    """Return the cached copy of `hf://[datasets/]owner/name[@revision][/path]`, fetching what it lacks."""
    repository, revision, path = _parse(address)
    hub = import_extra("huggingface_hub", "data")
    patterns = [glob.escape(path), f"{glob.escape(path)}/*"] if path else None
    try:
        snapshot = hub.snapshot_download(repository, repo_type="dataset", revision=revision, allow_patterns=patterns)
    except Exception as error:  # The client passes on the errors of its HTTP library and of the disk.
        raise _explain(address, repository, revision, error) from error
    if not (local := Path(snapshot, path)).exists():
        raise OneiroError(
            f"{repository} has nothing at {path}" if path else f"{address} is empty",
            "check the path, and that the Hub can be reached",
        )
    return local


def _parse(address: str) -> tuple[str, str | None, str]:
    if match := _ADDRESS.fullmatch(address):
        revision, path = match["revision"] and unquote(match["revision"]), (match["path"] or "").strip("/")
        # The client joins both to the path of its cache.
        leaves_cache = any(re.search(r"(^|/)\.\.(/|$)|^/|^\w:|[\\\0]", text or "") for text in (revision, path))
        if not leaves_cache and not re.search(r"--|\.\.|\.git$", match["repository"]):
            return match["repository"], revision, path
    raise OneiroError(
        f"{address} is not the address of a dataset on the Hub",
        "write hf://owner/name, perhaps followed by @revision and by /a/path/inside",
    )


def _explain(address: str, repository: str, revision: str | None, error: Exception) -> OneiroError:
    errors = import_extra("huggingface_hub.errors", "data")
    if isinstance(error, errors.GatedRepoError):
        return OneiroError(f"the dataset {repository} is gated", f"ask for access on its page, then {_LOG_IN}")
    if isinstance(error, errors.RepositoryNotFoundError):
        return OneiroError(f"the Hub has no dataset {repository}", f"check the name; if it is private, {_LOG_IN}")
    if isinstance(error, errors.RevisionNotFoundError):
        return OneiroError(f"the dataset {repository} has no revision {revision or 'main'}", "check what follows the @")
    if isinstance(error, errors.LocalEntryNotFoundError):
        cause = error.__cause__ or error
        if not isinstance(cause, errors.HfHubHTTPError):
            return OneiroError(
                f"the Hub cannot be reached, and the cache has no whole copy of {address}",
                "check the connection, and that HF_HUB_OFFLINE is not set",
            )
        error = cause
    return OneiroError(f"cannot download {address}: {' '.join(str(error).split()) or type(error).__name__}")
