"""Running a service's routes until the process is told to stop."""

import signal
import socket
import sys
from collections.abc import Callable

import uvicorn

from banditlab.errors import UsageError
from banditlab.serving.gatekeeper import is_loopback
from banditlab.serving.http import build_app
from banditlab.serving.service import Service, warm_up
from banditlab.threads import one_thread


def serve(opening: Callable[[], Service], host: str, port: int, token: str | None) -> None:
    if token is not None and not (
        token.isascii() and token.isprintable() and token.split() == [token]
    ):
        raise UsageError("the token must be ASCII letters, digits or signs, with no space")
    if token is None and not is_loopback(host):
        raise UsageError(
            f"other machines could reach {host or 'every address'}, so it needs a token; set "
            "BANDITLAB_TOKEN, or pass --token"
        )
    # Uvicorn passes the signal on once it has stopped, and the service is yet to be closed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with _bound(host, port) as listener, opening() as service:
        warm_up(service)
        # A request takes the interpreter back from the learner many times, by default after 5 ms.
        sys.setswitchinterval(1e-4)
        config = uvicorn.Config(
            build_app(service, token), log_level="warning", timeout_graceful_shutdown=5
        )
        address = f"[{host}]" if ":" in host else host
        listener.listen(config.backlog)
        print(f"Serving on http://{address}:{listener.getsockname()[1]}", flush=True)
        with one_thread():
            uvicorn.Server(config).run([listener])


def _bound(host: str, port: int) -> socket.socket:
    """Before the store is opened, so that a port that is taken changes nothing."""
    listener = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise UsageError(f"cannot listen on {host}, port {port}: {error}") from None
    return listener
