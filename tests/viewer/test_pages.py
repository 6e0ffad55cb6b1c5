"""What the pages hold, without a browser. Their numbers are those of the commands they show."""

import csv
import io
import json
import re
import shlex
import subprocess
import sys
from statistics import fmean

import pytest
from plotly.io.json import to_json_plotly

from lewis_hydra.tables import show
from lewis_hydra.viewer.address import Address
from lewis_hydra.viewer.app import PAGES, draw
from lewis_hydra.viewer.watching import WatchedStore
from tests.support.planted import command, plant
from tests.support.stores import contents
from tests.viewer.conftest import GAME, record, rising, speak


class Page:
    """A page as it is sent to the browser."""

    def __init__(self, outputs, url):
        watched = WatchedStore(str(outputs))
        watched.refresh()
        self.parts = list(walk(json.loads(to_json_plotly(draw(Address.parse(url), watched)))))
        texts = (part["props"].get("children") for part in self.parts)
        self.text = "\n".join(text for text in texts if isinstance(text, str))

    def all(self, kind, **wanted):
        found = (part["props"] for part in self.parts if part["type"] == kind)
        return [props for props in found if wanted.items() <= props.items()]

    def command(self, pattern):
        lines = (props["content"] for props in self.all("Clipboard"))
        return shlex.split(next(line for line in lines if re.search(pattern, line)))[1:]

    def cells(self):
        return [link for link in self.all("Link") if link.get("className", "").startswith("cell")]

    def traces(self, chart):
        return self.all("Graph", id={"chart": chart})[0]["figure"]["data"]

    def rows(self, grid=0):
        return self.all("AgGrid")[grid]["rowData"]


def walk(tree):
    for part in tree if isinstance(tree, list) else [tree]:
        if isinstance(part, dict):
            yield part
            yield from walk(part["props"].get("children"))


def as_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_heat_map_has_the_means_of_its_command_and_of_the_runs_behind_each_cell(outputs, grid):
    page = Page(outputs, "/sweep?sweep=grid&down=c_voc&where=seed<2")
    groups = as_rows(command(*page.command("c_voc,agent.hidden"), "--format", "csv").out)
    assert len(groups) == 4
    for cell, group in zip(page.cells(), groups, strict=True):
        mean, detail = cell["children"]
        low, high = (show(float(group[end])) for end in ("low", "high"))
        assert mean == show(float(group["mean"]))
        assert detail["props"]["children"] == f"{low} to {high}, n = 2"
        assert mean == show(fmean(row["test_acc"] for row in Page(outputs, cell["href"]).rows()))


def test_the_curves_are_those_that_their_command_saves(outputs, grid, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = Page(outputs, "/sweep?sweep=grid&by=c_voc")
    command(*page.command("--by c_voc .* --to"))
    saved = as_rows((tmp_path / "figures/curves.csv").read_text())
    band, line = page.traces("curves")[2:]
    own = {name: [float(r[name]) for r in saved if r["c_voc"] == "16"] for name in ("mean", "low")}
    assert line["x"] == [50, 100, 200]
    assert line["y"] == own["mean"]
    assert band["y"][:3] == own["low"]


def test_an_uneven_grid_is_pooled_as_its_command_and_a_warning_say(outputs, grid):
    for seed in range(3):
        plant(outputs, GAME | {"channel.c_voc": 8, "agent.hidden": 16, "seed": seed}, rising(0.5))
    page = Page(outputs, "/sweep?down=c_voc&across=-")
    assert "unequal mixes of agent.hidden" in page.text
    groups = as_rows(command(*page.command("c_voc .* --pool$"), "--format", "csv").out)
    assert [cell["children"][0] for cell in page.cells()] == [
        show(float(g["mean"])) for g in groups
    ]


def test_an_ablation_s_cells_lead_to_their_runs(outputs):
    changes = [{}, {"agent.hidden": 8}, {"channel.noise": 0.1}, {"game.values": [4, 3]}]
    for place, change in enumerate(changes):
        for seed in range(2):
            plant(outputs, GAME | change | {"seed": seed}, rising(place / 4), test_acc=place / 4)
    for key in ("setting", "game.values"):
        cells = Page(outputs, f"/sweep?down={key}&across=-&by={key}").cells()
        behind = [Page(outputs, cell["href"]).rows() for cell in cells]
        assert sum(map(len, behind)) == 8
        means = [show(fmean(row["test_acc"] for row in rows)) for rows in behind]
        assert means == [cell["children"][0] for cell in cells]


def test_the_table_has_the_keys_that_differ_and_the_rows_of_its_command(outputs, grid):
    page = Page(outputs, "/runs?sweep=grid&where=test_acc > 0.6&sort=topsim:desc")
    printed = as_rows(command(*page.command("results"), "--format", "csv").out)
    assert 0 < len(printed) < 12
    assert {row["run_id"] for row in page.rows()} == {row["run_id"] for row in printed}
    assert {"c_voc", "agent.hidden", "seed"} < page.rows()[0].keys()
    assert "c_len" not in page.rows()[0]


@pytest.mark.parametrize(
    ("search", "inputs"),
    [
        ("value=a1%3D2", [(2, 0), (2, 1), (2, 2), (2, 3)]),
        ("value=A1 %3D 2, 3 a2%3D0", [(2, 0), (3, 0)]),
        ("value=3 test", [(2, 3)]),
        ("symbol=5 0", [(1, 0)]),
        ("symbol=5@1", []),
        ("inputs=held-out", [(0, 1), (2, 3)]),
        ("inputs=mistakes", [(2, 3)]),
    ],
)
def test_a_language_is_searched(outputs, search, inputs):
    folder = speak(plant(outputs, GAME, unfinished=True))
    page = Page(outputs, f"/language?id={folder.run_id}&{search}")
    assert [(row["a1"], row["a2"]) for row in page.rows()] == inputs


def test_the_dictionary_and_the_positions_are_those_of_show(outputs, grid):
    page = Page(outputs, f"/language?id={grid.outlier.run_id[:5]}")
    printed = [line.split() for line in command(*page.command("show")).out.splitlines()]
    assert len(page.rows(1)) == 8
    for entry in page.rows(1):
        assert [show(cell) for cell in entry.values()][:5] in printed
        found = Page(outputs, entry["_link"]).rows()
        assert {row[entry["attribute"]] for row in found} == {entry["value"]}
    bits = [cell["children"] for cell in page.all("Span") if "cell" in cell.get("className", "")]
    assert ["1", bits[0], bits[2]] in [line[:3] for line in printed]


def test_two_runs_stand_side_by_side(outputs, grid):
    both = f"id={grid.outlier.run_id}&beside={grid.folders[16, 32, 1].run_id}"
    page = Page(outputs, f"/run?{both}")
    assert len(page.traces("test_acc")) == 2
    assert "channel.c_voc\n8\n16\n" in page.text
    assert "channel.c_voc" in command(*page.command("diff")).out
    assert len(Page(outputs, f"/language?{both}").all("AgGrid")) == 4


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("/nowhere", "no page /nowhere"),
        ("/sweep?sweep=other", "no sweep named 'other'"),
        ("/runs?where=topsin>0", "nearest is topsim"),
        ("/sweep?where=seed=7", "No run meets the filter"),
        ("/sweep?where='seed", "quote is not closed"),
        ("/sweep?metric=gone&by=gone&x=c_voc&y=converged", "Heat map"),
        ("/runs?sort=gone:up", "12 of 12 runs"),
        ("/run", "No run matches"),
        ("/language?id=ID&sender=2", "no Sender 2"),
        ("/language?id=ID&sender=x", "by its number"),
        ("/language?id=ID&value=colour=red", "no column 'colour': it has a1, a2"),
    ],
)
def test_a_wrong_address_gets_a_message(outputs, grid, url, said):
    assert said in Page(outputs, url.replace("ID", grid.outlier.run_id)).text


def test_a_store_that_is_missing_or_empty_says_so(outputs):
    assert "There is no store at" in Page(outputs, "/").text
    assert "There are no runs" in Page(outputs, "/sweep").text
    assert not outputs.exists()
    outputs.mkdir()
    assert "has no runs" in Page(outputs, "/").text
    record(outputs, "new", [plant(outputs, GAME, unfinished=True)])
    assert "No run has finished yet" in Page(outputs, "/sweep?sweep=new").text


@pytest.mark.parametrize(
    ("file", "page"),
    [
        ("config.json", ""),
        ("config.json", "run"),
        ("result.json", "runs"),
        ("history.jsonl", "sweep"),
        ("history.jsonl", "run"),
        ("language.csv", "language"),
    ],
)
def test_a_damaged_file_is_named_and_left_as_it_is(outputs, grid, file, page):
    def times():
        """The store touches a damaged file, so that the next launch looks at it."""
        return {path: path.stat().st_mtime_ns for path in outputs.rglob("*") if path != damaged}

    damaged = grid.outlier.path / file
    damaged.write_text("{")
    before = contents(outputs), times()
    text = Page(outputs, f"/{page}?id={grid.outlier.run_id}").text
    assert re.search(f"{grid.outlier.run_id}/{file} is (missing or )?damaged", text)
    assert (contents(outputs), times()) == before


@pytest.mark.slow
def test_every_page_of_trained_runs_is_drawn_without_torch(store, ids):
    urls = [f"/{page}?id={run_id}" for page in PAGES for run_id in ids.values()]
    script = f"""
import sys
from lewis_hydra.viewer.server import WatchedStore
from lewis_hydra.viewer.app import Address, draw
watched = WatchedStore({str(store.root)!r})
watched.refresh()
for url in {urls!r}:
    assert "Nothing to show" not in str(draw(Address.parse(url), watched)), url
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
