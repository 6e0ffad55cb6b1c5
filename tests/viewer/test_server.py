"""Who may see the store, and how the command starts."""

import re
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from lewis_hydra.viewer import server
from tests.support.planted import command


def ask(port, path, method="GET", **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request(method, path, headers=headers)
    return connection.getresponse()


def with_token(viewer):
    return viewer.address.removeprefix(viewer.origin)


@pytest.mark.parametrize(
    "path", ["/", "/?token=", "/?token=%C3%A9", "/_dash-layout", "/assets/style.css", "/nowhere"]
)
def test_a_request_without_the_token_is_refused(viewer, path):
    for method in ("GET", "POST"):
        answer = ask(viewer.port, path, method, Cookie=f"lewis-hydra-{viewer.port}=guess")
        assert answer.status == 403
        assert b"token" in answer.read()


def test_the_token_is_needed_once_and_works_through_a_tunnel(viewer):
    tunnel = {"Host": "localhost:9999"}
    cookie = ask(viewer.port, with_token(viewer), **tunnel).headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert ask(viewer.port, "/_dash-layout", Cookie=cookie.split(";")[0], **tunnel).status == 200


@pytest.mark.parametrize("host", ["example.org", "localhost.example.org", "127.0.0.1.example.org"])
def test_a_foreign_host_is_refused_even_with_the_token(viewer, host):
    answer = ask(viewer.port, with_token(viewer), Host=f"{host}:{viewer.port}")
    assert answer.status == 400
    assert "Set-Cookie" not in answer.headers


def test_a_port_in_use_is_refused_if_it_was_asked_for_and_else_avoided(outputs, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use" in command("view", outputs, "--port", port, code=2).err
        monkeypatch.setattr(server, "USUAL_PORT", port)
        viewer = server.Viewer(str(outputs))
        viewer.server.server_close()
    assert viewer.port != port


def test_a_file_or_a_bad_port_is_refused():
    assert "is a file" in command("view", __file__, code=2).err
    assert "65,535" in command("view", "--port", "70000", code=2).err


def test_the_browser_gets_the_token_in_a_private_file(outputs, monkeypatch):
    viewer = server.Viewer(str(outputs), 0)
    seen = []

    def opened(url):
        page = Path(urlsplit(url).path)
        seen.extend([url, page.read_text(), page.parent.stat().st_mode & 0o77])
        viewer.server.shutdown()

    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr("webbrowser.open", opened)
    viewer.serve(browser=True)
    url, content, rights_of_others = seen
    assert "token=" not in url and viewer.address in content and not rights_of_others


@pytest.mark.slow
def test_the_command_prints_its_address_listens_on_loopback_and_stops_quietly(outputs):
    main = "from lewis_hydra.cli.main import main; main()"
    words = [sys.executable, "-c", main, "view", outputs, "--port", "0", "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as view:
        try:
            line = view.stdout.readline()
            port, path = re.fullmatch(r"http://127.0.0.1:(\d+)(/\?token=\S{32})\n", line).groups()
            sockets = psutil.Process(view.pid).net_connections()
            assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
            assert ask(int(port), path).status == 200
            view.send_signal(signal.SIGINT)
            _, said = view.communicate(timeout=30)
        finally:
            view.kill()
    assert "not there yet" in said and "Traceback" not in said and "token=" not in said
    assert not outputs.exists()
