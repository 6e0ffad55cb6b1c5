"""Every experiment at a tiny size, and the report on real, planted and missing data."""

import csv
import os
import random
import re
import shutil
from itertools import product
from unittest.mock import patch

import pytest

import lewis_hydra
from lewis_hydra.analysis.report.findings import case_study, convergence
from lewis_hydra.analysis.report.overview import conditions
from lewis_hydra.analysis.report.page import SECTIONS, analyse, write_report
from lewis_hydra.analysis.report.study import Study
from lewis_hydra.analysis.result_tables import complete_row, read_results
from lewis_hydra.analysis.rows import result_rows
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import Language
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.languages import parse, to_csv
from lewis_hydra.store.sweeps import Sweep, record
from lewis_hydra.tables import as_csv
from tests.support.commands import QUIET, ROOT, launch, results
from tests.support.planted import command, plant

FINDINGS = [f"finding{number:02}" for number in range(1, 11)]
ANY_SENDER = "sweep.senders.min_train_acc=0"
MARKUP = "<img src=x onerror=alert(1)> $\\frac$"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three briefly trained Senders, and their learners."""
    outputs = tmp_path_factory.mktemp("study")
    setting = "game.i_val=10 channel.c_voc=10 channel.c_len=3"
    for sweep in [
        f"{setting} seed=range(3) training.max_steps=60",
        f"experiment=transmission {setting} training.max_steps=5 seed=0 {ANY_SENDER}",
    ]:
        launch(outputs, "-m", "recipe=fast", "workers=1", *QUIET, *sweep.split())
    return outputs


def sections_with_data(page):
    sections = re.findall(r'<section id="(\w+)">(.*?)</section>', page.read_text(), re.S)
    assert all("<img" in body or "<table" in body for _, body in sections)
    return [name for name, _ in sections]


@pytest.mark.slow
def test_the_experiments_give_data_for_all_ten_findings(study, tmp_path):
    """Their plans, with made-up results: which seeds converge differs between CPU models."""
    rows, draw = (
        {row["run_id"]: row for row in result_rows(Store.at(study))},
        random.Random(0).random,
    )
    for sweep in [
        "table3 game.i_att=2 game.i_val=10,50 channel.c_len=3,4 seed=range(3)",
        "capacity game.i_val=10 seed=0",
        "density seed=0",
        "table3 game.i_att=2 game.i_val=100 channel.c_voc=100 channel.c_len=3 seed=0,1",
        "threshold seed=0",
    ]:
        words = [
            "recipe=fast",
            "dry_run=true",
            f"outputs={tmp_path}",
            *f"experiment={sweep}".split(),
        ]
        plan = lewis_hydra.launch(words).astype(object)
        for row in plan.where(plan.notna(), None).to_dict("records"):
            if row["status"] != "skipped":
                rows[row["run_id"]] = complete_row(row | {"status": "done", "converged": True})
    scores = ("test_acc", "topsim", "posdis", "bosdis")
    sections = analyse(Study([row | {key: draw() for key in scores} for row in rows.values()]))
    assert [name for name in sections if name.startswith("finding")] == FINDINGS


@pytest.mark.slow
def test_the_replications_files_give_every_section_its_figures_and_tables(tmp_path):
    files = ROOT.glob("docs/results/replication/robust/*.csv")
    with patch("lewis_hydra.analysis.report.page.GROUPS_SHOWN", 1):
        command("report", "--to", tmp_path, "--csv", *files)
    assert sections_with_data(tmp_path / "index.html") == ["compare", "grid", *FINDINGS]
    for name in ["compare", *FINDINGS]:
        suffixes = {path.suffix for path in tmp_path.glob(f"*/{name}-a-*")}
        assert suffixes == {".png", ".pdf", ".csv", ".tex"}


@pytest.mark.slow
def test_slow_agents_do_not_drop_out_and_derived_values_are_named():
    sections = analyse(Study(read_results([ROOT / "docs/results/replication/robust/capacity.csv"])))
    (analysis,) = sections["finding06"]
    slower = [row for row in analysis.tables[0].rows if "LSTMs are slower" in row["statistic"]]
    assert [row["n"] for row in slower] == [44, 44]  # four of them did not converge
    assert "learning_rate" in analysis.warnings[0]


def test_the_threshold_is_judged_apart_from_vast_channels():
    played = {"status": "done", "recipe": "robust", "i_att": 2, "i_val": 50, "c_len": 2}
    rows = [
        complete_row(played | {"c_voc": c_voc, "seed": seed, "converged": seed < converged})
        for c_voc, converged in {50: 1, 60: 1, 500: 4}.items()
        for seed in range(4)
    ]
    ((claims,),) = (analysis.tables for analysis in convergence(Study(rows)))
    assert [row["ours"] for row in claims.rows] == [0.25, 0.625, 0.375, 0.25, 0]


@pytest.mark.slow
def test_a_results_csv_alone_gives_the_same_statistics(study, tmp_path):
    (tmp_path / "results.csv").write_text(command("results", study, "--format", "csv").out)
    stored, exported = result_rows(Store.at(study)), read_results([tmp_path / "results.csv"])
    ours, theirs = (
        [b.tables for s in analyse(Study(r)).values() for b in s] for r in (stored, exported)
    )
    assert len(ours) == 2 and ours == theirs


@pytest.mark.slow
def test_the_case_study_looks_into_stored_languages(study):
    store = Store.at(study)
    papers = {"converged": True, "i_val": 100, "c_voc": 100}
    rows = [row | papers | {"posdis": row["seed"] / 9} for row in result_rows(store)]
    (analysis,) = case_study(Study(rows, store))
    assert {"lowest-information", "highest-shuffle-one"} <= {
        table.name for table in analysis.tables
    }


@pytest.mark.slow
def test_learners_know_their_parent_and_its_language(study):
    rows = {row["run_id"]: row for row in results(study)}
    learners = [row for row in rows.values() if row["parent"]]
    receivers = {(row["agent.cell"], row["agent.hidden"]) for row in learners}
    assert receivers == {("gru", 500), ("gru", 100), ("gru", 50), ("ffn", 500)}
    for row in learners:
        assert row["posdis"] == rows[row["parent"]]["posdis"] and 0 <= row["learning_speed"] < 1
    with pytest.raises(UserError, match="try recipe=fast"):
        lewis_hydra.launch("experiment=transmission", ANY_SENDER, f"outputs={study}")


def rewritten(study, outputs, messages_for):
    """A copy of a stored run, with its language replaced."""
    parent = next(study.glob("runs/att2-val10-voc10-len3-gru48-seed0-*"))
    copy, files = RunFolder(shutil.copytree(parent, outputs / "runs" / parent.name)), {}
    for name in ("language.csv", "language_test.csv"):
        inputs = parse(copy.read(name))[0].inputs
        files[name] = to_csv(Language(inputs, messages_for(inputs)))
    copy.finish(copy.result(), copy.history(), copy.agents(), files)
    return [f"parent={parent.name[-12:]}", f"outputs={outputs}", "recipe=fast", *QUIET]


@pytest.mark.parametrize("cell", ["gru", "ffn"])
@pytest.mark.slow
def test_a_compositional_language_is_learnt_faster_than_its_shuffled_copy(study, tmp_path, cell):
    order = random.Random(0).sample(range(100), 100)

    def shuffled(inputs):
        dealt = inputs.copy()
        dealt[:] = [divmod(order[10 * a + b], 10) for a, b in inputs]
        return dealt[:, [0, 1, 1]]

    speeds = []
    for name, messages_for in {"plain": lambda i: i[:, [0, 1, 1]], "shuffled": shuffled}.items():
        words = [*rewritten(study, tmp_path / name, messages_for), f"agent.cell={cell}"]
        runs = [lewis_hydra.train(*words, f"seed={s}", "training.max_steps=200") for s in range(2)]
        speeds.append([run.result["learning_speed"] for run in runs])
    assert min(speeds[0]) > max(speeds[1])


@pytest.mark.slow
def test_ablations_and_information_find_the_position_that_carries_each_attribute(study, tmp_path):
    words = rewritten(study, tmp_path, lambda inputs: inputs[:, [1, 0, 0]] * [1, 1, 0])
    run = lewis_hydra.train(*words, "agent.cell=ffn")
    keep, shuffle = run.result["ablations"]["keep_one"], run.result["ablations"]["shuffle_one"]
    assert min(keep[0][1], keep[1][0]) > 0.9 and max(keep[0][0], keep[1][1], *keep[2]) < 0.3
    assert shuffle[2] == [1, 1] and shuffle[0][1] < 0.3
    shown = command("show", run.id, tmp_path).out
    assert (
        re.search(r"\n +1 +0\.1\d\d +3\.3\d\d +3\.3\d\d\n", shown) and "Collisions: none" in shown
    )


def planted(tmp_path, accuracy, **columns):
    draw = random.Random(0).random
    rows = [
        {"i_att": 2, "i_val": i_val, "c_voc": 100, "c_len": 3, "seed": seed, "converged": True}
        | {
            "test_acc": accuracy(i_val, draw()),
            "topsim": draw(),
            "posdis": draw(),
            "bosdis": draw(),
        }
        | {key: value(seed) for key, value in columns.items()}
        for i_val in (4, 10, 50, 100)
        for seed in range(10)
    ]
    (tmp_path / "planted.csv").write_text(as_csv(rows, list(rows[0])))
    return tmp_path / "planted.csv"


def first_finding(path):
    return analyse(Study(read_results([path])))["finding01"]


def test_a_finding_appears_only_if_it_was_planted(tmp_path):
    (analysis,) = first_finding(planted(tmp_path, lambda i_val, noise: i_val / 120 + noise / 10))
    (row,) = analysis.tables[0].rows
    assert row["n"] == 40 and row["ours"] > 0.8 and row["p"] < 0.001
    (analysis,) = first_finding(planted(tmp_path, lambda _, noise: noise))
    assert analysis.tables[0].rows[0]["p"] > 0.05


def test_unlike_runs_are_kept_apart_and_unconverged_ones_are_counted_out(tmp_path):
    columns = {
        "agent.hidden": lambda seed: 8 if seed < 6 else 16,
        "converged": lambda seed: seed > 0,
    }
    analyses = first_finding(planted(tmp_path, lambda _, noise: noise, **columns))
    assert [(b.group.name, b.tables[0].rows[0]["n"]) for b in analyses] == [
        ("recipe=unknown, agent.hidden=8", 20),
        ("recipe=unknown, agent.hidden=16", 16),
    ]
    assert [row["unconverged"] for row in analyses[0].tables[1].rows] == [1] * 4


def test_density_counts_unconverged_runs_only_in_lines_that_say_so(tmp_path):
    columns = {"game.sample": lambda _: 16, "n_inputs": lambda _: 16, "converged": lambda s: s > 2}
    rows = read_results([planted(tmp_path, lambda _, noise: noise, **columns)])
    (analysis,) = analyse(Study(rows))["finding07"]
    counts = {row["statistic"]: row["n"] for row in analysis.tables[0].rows}
    assert counts["test accuracy, i_val 50"] == 7
    assert counts["test accuracy, i_val 50, with unconverged runs"] == 10


def test_the_report_says_which_recipes_are_not_the_papers(tmp_path):
    recipes = ["paper", "fast", "robust", "faithful"]
    columns = {"recipe": lambda seed: recipes[seed % 4], "agent.hidden": lambda seed: 8 + seed % 4}
    rows = read_results([planted(tmp_path, lambda _, noise: noise, **columns)])
    with patch.dict(SECTIONS, {"grid": SECTIONS["grid"]}, clear=True):  # which draws no figure
        page = write_report(Study(rows), tmp_path / "report").read_text()
    assert set(re.findall(r"recipe=(\w+) is not the paper's training", page)) == set(recipes[1:])


def test_an_empty_store_gives_the_commands_that_would_fill_it(tmp_path):
    command("report", tmp_path)
    assert sections_with_data(tmp_path / "report/index.html") == []
    assert "launch -m experiment=density" in (tmp_path / "report/index.html").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n", "no header with the columns i_att"),
        ("i_att;i_val;c_voc;c_len;test_acc\n2;4;5;2;50%\n", "line 2: test_acc cannot be '50%'"),
        ("i_att;i_val;c_voc;c_len\n2;4;1.000;2\n", "separators between thousands"),
        ("i_att,i_val,c_voc,c_len\n2,4,5\n", "line 2: it has 3 cells"),
    ],
)
def test_a_bad_results_file_names_the_line(tmp_path, text, cause):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_results([tmp_path / "bad.csv"])


def test_the_report_opens_with_each_sweep_and_leaves_out_sections_without_data(outputs):
    for key, values in {
        "channel.noise": (0, 0.1),
        "agent.hidden": (8, 16),
        "optimizer.lr": (1, 2),
    }.items():
        ids = {
            plant(outputs, {key: v, "seed": s}, topsim=v + s / 9).run_id
            for v in values
            for s in (0, 1)
        }
        record(Store.at(outputs), Sweep(f"of {key}", "launch", "2026-01-01", None, frozenset(ids)))
    store = Store.at(outputs)
    analyses = list(conditions(Study(result_rows(store), store)))
    assert {b.group.name: next(iter(b.tables[0].rows[0])) for b in analyses} == {
        f"sweep of {key}": key for key in ("channel.noise", "agent.hidden", "optimizer.lr")
    }
    assert not any(analysis.warnings for analysis in analyses)
    command("report", outputs, "--sweep", "of channel.noise", "--where", "seed=0")
    assert sections_with_data(outputs / "report/index.html") == ["compare"]
    assert "<h1>of channel.noise</h1>" in (outputs / "report/index.html").read_text()


def test_the_papers_sections_take_only_runs_that_can_test_them(outputs):
    found = {"inputs": 50, "values": [], "features": 4, "splits": None}
    others = [
        {"game.name": "discrimination", "game.candidates": 5},
        {"game.task": {"_target_": "mine.Sum", "_source_": "0" * 16}, "game.found": found},
        {"game.name": "discrimination", "game.data": "a.csv@" + "1" * 16, "game.found": found},
        {"game.values": [3, 10]},
        {"channel.variable": True},
        {"population.senders": 2},
    ]
    untested = {"test_acc": None, "posdis": None, "ablations": None, "ami": 0.5}
    for seed in range(3):
        for keys in [*others, *({"game.test_fraction": 0.0, "game.i_val": n} for n in (4, 5))]:
            history = [{"step": 100, "train_acc": 1.0, "test_acc": None}]
            scores = {"topsim": seed / 9, "bosdis": seed / 7}
            plant(outputs, keys | {"seed": seed}, history, **scores, **untested)
    store = Store.at(outputs)
    sections = analyse(Study(result_rows(store), store))
    compared, *papers = (analysis for (analysis,) in sections.values())
    assert [line["n"] for line in compared.tables[0].rows] == [3] * 8
    assert list(sections) == ["compare", "grid", "curves", "finding05"]
    assert {len(analysis.group.rows) for analysis in papers} == {6}
    panels = [axes for a in [compared, *papers] for chart in a.charts for axes in chart.figure.axes]
    assert all(any(len(line.get_xdata()) for line in axes.lines) for axes in panels)


def test_a_study_of_ones_own_gets_its_effects_and_correlation_and_names_unfinished_runs(outputs):
    draw = random.Random(0).random
    for noise, c_len, seed in product((0, 0.1), (3, 4), range(3)):
        keys = {"channel.noise": noise, "channel.c_len": c_len, "seed": seed}
        plant(outputs, keys, topsim=draw(), test_acc=draw())
    rows = result_rows(Store.at(outputs))
    rows.append(rows[0] | {"seed": 9, "status": "running", "converged": None})
    with patch("lewis_hydra.analysis.figures.StyledFigure.savefig"):
        page = write_report(Study(rows), outputs / "report")
    assert sections_with_data(page) == ["compare"] and "1 running run" in page.read_text()
    tables = {path.stem for path in outputs.glob("report/tables/*")}
    assert {"compare-a-effects", "compare-a-correlations"} <= tables


def test_an_undecodable_reason_is_shown(tmp_path):
    row = {"i_att": 2, "i_val": 4, "c_voc": 5, "c_len": 2, "status": "failed"}
    rows = [complete_row(row | {"reason": "no file " + os.fsdecode(b"caf\xe9")})]
    assert r"no file caf\udce9" in write_report(Study(rows), tmp_path).read_text()
    assert rb"caf\udce9" in as_csv(rows, ["reason"]).encode()


@pytest.mark.browser
@pytest.mark.slow
def test_the_page_in_a_browser(tmp_path):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    columns = {
        "recipe": lambda _: MARKUP,
        "run_id": lambda _: f"{MARKUP}{random.random()}",
        "status": lambda seed: "done" if seed else "failed",
        "converged": lambda seed: seed > 0,
        "reason": lambda _: "<script>alert(1)</script>",
    }
    command("report", planted(tmp_path, lambda _, noise: noise, **columns))
    index, requests, trouble = tmp_path / "report/index.html", [], []
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=chromium, args=offline).new_page()
        page.on("request", lambda request: requests.append(request.url))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: trouble.append(str(what)))
        page.goto(index.as_uri())
        assert page.locator("#finding01 h3").inner_text() == f"recipe={MARKUP}"
        assert page.locator("script, img[onerror]").count() == 0
        widths = page.eval_on_selector_all("img", "images => images.map(i => i.naturalWidth)")
    assert widths and min(widths) > 0 and trouble == []
    assert [url for url in requests if not url.startswith("data:")] == [index.as_uri()]
    table = (tmp_path / "report/tables/finding01-a-statistics.csv").read_text().splitlines()
    assert next(csv.DictReader(table))["runs of"] == f"recipe={MARKUP}"
