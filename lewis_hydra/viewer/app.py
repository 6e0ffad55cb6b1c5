"""Make the Dash app, which draws the page that its address names and keeps it fresh."""

import threading
import time
import traceback
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from dash import ALL, ClientsideFunction, Dash, Input, Output, State, dcc, html, no_update

from lewis_hydra.errors import UserError
from lewis_hydra.streams import warnings_to
from lewis_hydra.viewer import parts
from lewis_hydra.viewer.address import Address
from lewis_hydra.viewer.watching import WatchedStore

REFRESH_SECONDS = 2
# Each page's module in `pages`. It is imported when it is needed, as some take a second.
PAGES = {"": "home", "sweep": "sweep", "runs": "runs", "run": "run", "language": "language"}


def draw(address: Address, watched: WatchedStore) -> list[Any]:
    """Return the components of a page, or of a message that says why there is none."""
    warnings: list[str] = []
    try:
        if address.page not in PAGES:
            raise UserError(f"there is no page /{address.page}")
        module = import_module(f"lewis_hydra.viewer.pages.{PAGES[address.page]}")
        with warnings_to(warnings.append):
            page = module.page(address, watched)
    except (UserError, OSError) as error:
        page = parts.dead_end(error)
    return [*page, parts.warnings(list(dict.fromkeys(watched.warnings + warnings)))]


def make_app(watched: WatchedStore) -> Dash:
    app = Dash(
        __name__,
        title="lewis-hydra",
        update_title=None,
        add_log_handler=False,
        enable_mcp=False,
    )
    bar = [
        dcc.Link("lewis-hydra", href="/", className="brand"),
        html.Span(parts.text(watched.outputs), className="store"),
        html.Span(id="checked"),
    ]
    app.layout = html.Div(
        [
            dcc.Location(id="address", refresh="callback-nav"),
            dcc.Interval(id="tick", interval=1000 * REFRESH_SECONDS),
            dcc.Store(id="drawn"),  # the address and the store's version that the page shows
            html.Header(bar),
            html.Main(parts.note("Reading the store…"), id="page"),
        ]
    )
    _keep_fresh(app, watched)
    _follow_controls(app)
    return app


def _keep_fresh(app: Dash, watched: WatchedStore) -> None:
    one_at_a_time = threading.Lock()

    def read_ahead() -> None:
        """Read the store while the browser starts. The first page reports any error."""
        with one_at_a_time, suppress(UserError, OSError):
            watched.refresh()

    threading.Thread(target=read_ahead, daemon=True).start()

    @app.callback(
        Output("page", "children"),
        Output("drawn", "data"),
        Output("checked", "children"),
        Input("address", "href"),
        Input("tick", "n_intervals"),
        State("drawn", "data"),
        running=[(Output("tick", "disabled"), True, False)],  # a tick would cancel a slow page
    )
    def update(url: str, _: int, drawn: list[Any] | None) -> tuple[Any, Any, str]:
        address = Address.parse(url)
        checked = f"as of {time.strftime('%H:%M:%S')}"
        with one_at_a_time:
            try:
                watched.refresh()
            except (UserError, OSError) as error:
                return parts.dead_end(error), None, checked
            runs = [address[name] for name in ("id", "beside") if address[name]]
            wanted = [str(address), *watched.version(address["sweep"], runs)]
            if wanted == drawn:
                return no_update, no_update, checked
            try:
                return draw(address, watched), wanted, checked
            except Exception:  # or the last page would stay, and pass for this one
                trace = html.Pre(parts.text(traceback.format_exc()))
                return [html.H1("This page could not be drawn"), trace], wanted, checked


def _follow_controls(app: Dash) -> None:
    """Connect the functions of assets/controls.js."""
    script = partial(ClientsideFunction, "viewer")
    app.clientside_callback(
        script("follow"),
        Output("address", "href"),
        Input({"parameter": ALL, "shown": ALL, "page": ALL}, "value"),
        Input({"chart": ALL}, "clickData"),
        Input({"grid": ALL}, "cellClicked"),
        Input({"grid": ALL}, "columnState"),
        prevent_initial_call=True,
    )
    app.clientside_callback(script("setTitle"), Input("drawn", "data"), prevent_initial_call=True)
    app.clientside_callback(script("scrollToTop"), Input("address", "pathname"))
