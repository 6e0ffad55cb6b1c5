"""`rescore` gives a finished run the scores that `score` finds in its language file."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import lewis_hydra
from lewis_hydra.metrics.language import Language
from lewis_hydra.metrics.registry import scores_in
from lewis_hydra.store import Store
from lewis_hydra.user_code.metrics import add_metrics
from lewis_hydra.user_code.sources import Sources
from tests.support import naive
from tests.support.commands import QUIET, ROOT
from tests.support.languages import GRID, SAID, cli

RUNS = {
    "variable": "game.i_val=4 game.frequencies=zipf channel=variable",
    "one attribute": "game.i_att=1 game.i_val=20 game.test_fraction=0 channel=variable",
    "population": "game.i_val=4 population.senders=2",
    "features": "game=discrimination game.data=features.npy game.candidates=2",
    "features and attributes": "game=discrimination game.data=both.npz game.candidates=2",
}
OWN_METRICS = """
import sys

def width(inputs, messages):
    return inputs.shape[1] + 10 * messages[0, 0]

def leaves(inputs, messages):
    if len(inputs) != 50:  # as in the trial before queueing
        sys.exit(0)
"""


def test_rescore_adds_what_score_gives(tmp_path):
    store = shutil.copytree(ROOT / "tests/data/store-interrupted", tmp_path / "outputs")
    (file,) = store.glob("runs/*/result.json")
    before = json.loads(file.read_text())
    assert "rescored 0 runs" in cli("rescore", store, "--metrics all --where seed=0").err
    assert "every run has topsim" in cli("rescore", store, "--metrics topsim", code=2).err
    names = "all,topsim_hamming_hamming"
    assert "rescored 1 run:" in cli("rescore", store, "--metrics", names).err
    after, scored = (
        json.loads(file.read_text()),
        lewis_hydra.score(file.with_name("language.csv"), metrics=names),
    )
    assert scores_in(after) == pytest.approx(scores_in(scored))
    assert after["undefined"] == scored["undefined"] and not scored["read_as"]["warnings"]
    assert all(after[key] == before[key] for key in before.keys() - {"undefined", "provenance"})
    rows = json.loads(cli("results", store, "--where status=done --format json").out)
    assert rows[0]["ami_a2"] == after["ami_a2"]
    assert "not a file" in cli("show", file.parent, "--end 0", code=2).err
    assert "has 1 Sender" in cli("show", file.parent, "--sender 2", code=2).err


@pytest.mark.slow
@pytest.mark.parametrize("kind", RUNS)
def test_every_kind_of_run(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    features = np.random.default_rng(0).normal(size=(40, 5))
    np.save("features.npy", features)
    np.savez("both.npz", features=features, attributes=(features[:, :2] > 0) * 1)
    (tmp_path / "mine.py").write_text(OWN_METRICS)
    small = "channel.c_voc=3 channel.c_len=4 agent.hidden=8 training.batch_size=8"
    words = f"{small} training.max_steps=2 training.path=reference {RUNS[kind]}".split()
    words.append("metrics.more=[harris,ami]")
    run = lewis_hydra.train(*words, *QUIET, "+metrics.extra.topsim._target_=mine.leaves")
    assert "SystemExit" in run.result["undefined"]["metric_topsim"]

    cli("rescore --metrics all --metric mine.width")
    result = json.loads((run.path / "result.json").read_text())
    assert scores_in(run.result).items() < scores_in(result).items()
    files = [run.path / "language.csv", *run.path.glob("language_sender*.csv")]
    each = pd.DataFrame(scores_in(lewis_hydra.score(file, metrics="all")) for file in files)
    means = each.astype(float).mean().dropna().to_dict()
    assert means == pytest.approx({k: v for k, v in scores_in(result).items() if v is not None})
    tables = [pd.read_csv(file, dtype=str, keep_default_na=False) for file in files]
    first = np.mean([int([*table.iloc[0, -1].split(), -1][0]) for table in tables])
    inputs = {"features": 5, "one attribute": 1}.get(kind, 2)
    assert result["extra"]["width"] == inputs + 10 * first
    if "features" in kind:
        seen, said = features[tables[0]["object"].astype(int)], tables[0]["message"].str.split()
        seen = (seen - seen.mean(axis=0)) / seen.std(axis=0)  # as Sender saw them
        assert result["topsim"] == pytest.approx(naive.topsim(seen, said, "cosine"))

    shown = cli("show", run.id, "--samples 99 --sender", len(files)).out
    assert all(f"  {said or '(empty)'}\n" in shown for said in tables[-1].iloc[:, -1])
    assert ("Mutual information" in shown) == (kind != "features")
    files[0].write_text("".join(files[0].read_text().splitlines(keepends=True)[:-1]))
    assert "language.csv" in cli("show", run.id, code=2).err
    assert "rescored 0 runs" in cli("rescore --metrics ami", code=2).err


def test_a_failing_metric_warns_once(tmp_path, caplog):
    (tmp_path / "brittle.py").write_text("def fails(inputs, messages):\n    raise KeyError(inputs)")
    sources, store = Sources([tmp_path]), Store.at(tmp_path / "outputs")
    specs = {"fails": sources.pin({"_target_": "brittle.fails"}, "fails")}
    sources.save(store)
    for rows in (3, 4):
        add_metrics(result := {}, specs, [Language.encode(GRID[:rows], SAID[:rows])], store)
        assert result["extra"] == {"fails": None} and "KeyError" in result["undefined"]["fails"]
    assert len(caplog.messages) == 1
