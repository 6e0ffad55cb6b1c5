"""Serve the viewer to its user alone, also on a machine that others share."""

import errno
import logging
import os
import secrets
import socket
import sys
import threading
import webbrowser
from pathlib import Path
from tempfile import TemporaryDirectory

from dash import Dash
from flask import Response, after_this_request, request
from werkzeug.serving import make_server

from lewis_hydra.errors import UserError
from lewis_hydra.viewer.app import make_app
from lewis_hydra.viewer.watching import WatchedStore

USUAL_PORT = 8642
_LOOPBACK = "127.0.0.1"
_NEEDS_TOKEN = "Open the whole address that `lewis-hydra view` printed, with its token.\n"


class Viewer:
    """A server that listens from the start, and answers once `serve` is called."""

    def __init__(self, outputs: str, port: int | None = None) -> None:
        token = secrets.token_urlsafe(24)
        with _listen(port) as listening:
            self.port: int = listening.getsockname()[1]
            app = make_app(WatchedStore(outputs))
            _guard(app, token)
            self.server = make_server(
                _LOOPBACK, self.port, app.server, threaded=True, fd=listening.fileno()
            )
        self.address = f"http://{_LOOPBACK}:{self.port}/?token={token}"

    def serve(self, *, browser: bool = False) -> None:
        logging.getLogger("werkzeug").setLevel(logging.ERROR)  # or it logs every request
        with TemporaryDirectory() as private:
            if browser and _has_screen():
                # Others can read a command line, so the token goes to the browser in a file.
                page = Path(private, "open.html")
                page.write_text(f'<meta http-equiv="refresh" content="0;url={self.address}">')
                threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
            self.server.serve_forever()


def _listen(port: int | None) -> socket.socket:
    """Listen on this port. Without one, take the usual port, or else any that is free."""
    try:
        return socket.create_server((_LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        problem = "is in use" if error.errno == errno.EADDRINUSE else "is not allowed"
        raise UserError(f"port {port} {problem}: choose another, or leave out --port") from None


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a browser inside the terminal."""
    return sys.platform == "darwin" or any(
        map(os.getenv, ["DISPLAY", "WAYLAND_DISPLAY", "BROWSER"])
    )


def _guard(app: Dash, token: str) -> None:
    """Refuse a request without the token or for another host, and let pages load nothing else."""
    # Any port will do, since `ssh -L` may change it. Another name would allow DNS rebinding.
    app.server.config["TRUSTED_HOSTS"] = [_LOOPBACK, "localhost"]
    policy = (
        f"default-src 'self' data:; script-src 'self' {' '.join(app.csp_hashes())}; "
        "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
    )

    def check_token() -> Response | None:
        cookie = f"lewis-hydra-{request.host.partition(':')[2]}"  # all ports share their cookies
        given = request.args.get("token") or request.cookies.get(cookie, "")
        if not secrets.compare_digest(given.encode(), token.encode()):
            return Response(_NEEDS_TOKEN, 403, mimetype="text/plain")

        @after_this_request
        def finish(response: Response) -> Response:
            if "token" in request.args:
                response.set_cookie(cookie, token, httponly=True, samesite="Lax")
            response.headers["Content-Security-Policy"] = policy
            response.headers["Referrer-Policy"] = "no-referrer"
            return response

        return None

    app.server.before_request_funcs.setdefault(None, []).insert(0, check_token)  # before Dash's
