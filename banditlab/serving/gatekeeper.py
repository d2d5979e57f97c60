"""Who may call a service over HTTP."""

import base64
import hmac
import ipaddress
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Gatekeeper:
    """It refuses strangers before any route sees them, and times every request."""

    def __init__(self, app: ASGIApp, token: str | None, timed: Callable[..., Any]) -> None:
        self.app, self.token, self.timed = app, token, timed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began = time.perf_counter()

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self.timed(route, message["status"]).observe(time.perf_counter() - began)
            await send(message)

        refusal = None if scope["path"] == "/health" else self._refusal(Headers(scope=scope))
        await (refusal or self.app)(scope, receive, sending)

    def _refusal(self, headers: Headers) -> Response | None:
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        # A browser would let any page post here, or reach here under a name that the page controls.
        if origin and origin.partition("://")[2] != host:
            return _error(403, "a page from another site may not call this service")
        if self.token is None:
            with suppress(ValueError):
                if is_loopback(urlsplit(f"//{host}").hostname or ""):
                    return None
            return _error(403, "the Host header is not a loopback address, which needs a token")
        if hmac.compare_digest(_token(headers.get("authorization", "")), self.token.encode()):
            return None
        refusal = _error(401, "send the token, as in Authorization: Bearer TOKEN")
        refusal.headers["WWW-Authenticate"] = 'Basic realm="banditlab: the password is the token"'
        return refusal


def _token(authorization: str) -> bytes:
    scheme, _, given = authorization.partition(" ")
    if scheme.lower() == "basic":  # as a browser sends it
        with suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _error(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
