"""How soon `lewis-hydra view` draws its pages in Chromium, on 1,710 runs and on ten times as many.

    python benchmarks/viewer.py

The runs' results are made up, as in bookkeeping.py. The language of 10,000 inputs is a real one,
after a few steps. Each round starts a new server, and a browser that has nothing cached.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bookkeeping import SEEDS, SETTINGS, fill
from measuring import report
from playwright.sync_api import sync_playwright

from lewis_hydra.store import Store, formats
from lewis_hydra.viewer.watching import WatchedStore

ROUNDS = 3
LEWIS_HYDRA = [sys.executable, "-c", "from lewis_hydra.cli.main import main; main()"]
LARGE = ["game.i_val=100", "channel.c_voc=100", "channel.c_len=3", "training.max_steps=20"]


def one_round(browser, outputs, run_id):
    """Return the seconds until each page is drawn, in the order in which one would visit them."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.set_default_timeout(300_000)
    seconds = {}

    def timed(name, go, drawn):
        start = time.perf_counter()
        go()
        page.wait_for_selector(drawn)
        seconds[name] = time.perf_counter() - start

    def follow(name):
        return page.get_by_role("link", name=name, exact=True).click

    words = [*LEWIS_HYDRA, "view", outputs, "--port", "0", "--no-browser"]
    launched = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            address = server.stdout.readline().decode().strip()
            seconds["the address is printed"] = time.perf_counter() - launched
            timed("first page", lambda: page.goto(address), "a.id")
            page.goto(address.replace("/?", f"/run?id={run_id}&"))
            page.wait_for_selector(".scatterlayer .trace")
            timed("language of 10,000 inputs", follow("Language"), ".ag-cell.symbol")
            follow("lewis-hydra")()
            page.wait_for_selector("a.id")
            timed("results of all runs", follow("All runs together"), ".scatterlayer .point")
            timed("table of all runs", follow("Runs"), ".ag-cell.id")
        finally:
            server.terminate()
            page.close()
    return seconds


def add_checksums(outputs):
    """`fill` writes runs as version 0.1.0 did. Give them the files of today."""
    for run_id, folder in Store.at(outputs).folders().items():
        folder.write_config(folder.config(), {})
        (folder.path / "result.json").write_bytes(formats.encode_result(folder.result(), run_id))
    time.sleep(3)  # the viewer reads a file that is only just written again


def idle_refresh(outputs):
    watched = WatchedStore(str(outputs))
    watched.refresh()
    start = time.perf_counter()
    watched.refresh()
    return time.perf_counter() - start


def measure(browser, outputs):
    launch = [*LEWIS_HYDRA, "launch", "recipe=faithful", *LARGE, "wandb.mode=disabled"]
    subprocess.run([*launch, f"outputs={outputs}"], check=True, capture_output=True)
    (run_id,) = Store.at(outputs).folders()
    rows = {}
    for seeds in (range(SEEDS), range(SEEDS, 10 * SEEDS)):
        fill(outputs, seeds)
        add_checksums(outputs)
        rounds = [one_round(browser, outputs, run_id) for _ in range(ROUNDS)]
        best = {name: min(seconds[name] for seconds in rounds) for name in rounds[0]}
        best["a refresh that finds no change"] = idle_refresh(outputs)
        for name, seconds in best.items():
            rows.setdefault(name, {"what": name})[f"{SETTINGS * seeds.stop:,} runs"] = seconds
    return list(rows.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"],
        )
        report(f"Seconds, at the best of {ROUNDS} rounds", measure(chromium, Path(folder)))
