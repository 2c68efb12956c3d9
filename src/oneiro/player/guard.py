"""Who may talk to the server, and which files it may read."""

import secrets
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oneiro.core.errors import OneiroError
from oneiro.data.reading import listing

LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class Guard:
    """Without a token, only requests addressed to loopback pass, on any port, since a tunnel may use another.

    That stops a site whose name has been pointed at 127.0.0.1. With a token, the name does not matter.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = None if scope["type"] == "lifespan" else self._answer(HTTPConnection(scope))
        if answer and scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await (answer or self._app)(scope, receive, send_with_headers)

    def _answer(self, request: HTTPConnection) -> Response | None:
        """Return what a request gets in place of what it asked for, if anything."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        try:
            address = urlsplit(f"//{host}")
            cookie, is_own = f"oneiro-{address.port}", origin is None or urlsplit(origin).netloc == host
        except ValueError:
            return PlainTextResponse("the Host or the Origin is malformed", 400)
        is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site") and request.url.path != "/"
        if not is_own or is_foreign:
            return PlainTextResponse("requests from other sites are refused", 403)
        if self._token is None:
            return None if address.hostname in LOOPBACK else PlainTextResponse("open this page as localhost", 403)
        if self._matches(request.query_params.get("token")) and request.url.path == "/":
            response = RedirectResponse("./", 303)
            response.set_cookie(cookie, self._token, httponly=True, samesite="lax")
            return response
        if self._matches(request.cookies.get(cookie)):
            return None
        return PlainTextResponse("open the address with the token, as `oneiro play` printed it", 403)

    def _matches(self, given: str | None) -> bool:
        return given is not None and secrets.compare_digest(given.encode(), str(self._token).encode())


def require_inside(root: Path, path: Path) -> None:
    """Refuse a file or a folder that is, or holds a link to, anything outside `root`."""
    # The Hub's cache keeps a dataset as links into the blobs beside its snapshots.
    allowed = [root, *(parent / "blobs" for parent in root.parents if parent.name.startswith("datasets--"))]
    for file in [path, *listing(path, deep=True)]:
        if not any(map(file.resolve().is_relative_to, allowed)):
            raise OneiroError(f"{file.name} lies outside the folder that is served", "play a folder that holds it too")
