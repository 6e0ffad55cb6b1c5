"""The Python API, users' own code, and the options beyond the paper."""

import shutil
import sys

import numpy as np
import pytest
import torch

import lewis_hydra
from lewis_hydra.language.run_files import from_csv
from tests.support.commands import ROOT, SMALL, TINY, lewis, results

OWN = "+agent.receiver._target_=agents.Receiver"


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    shutil.copy(ROOT / "tests/support/agents.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_a_loaded_run_speaks_and_listens_as_it_was_scored():
    state = torch.get_rng_state()
    trained = lewis_hydra.train(*SMALL, "recipe=fast")
    run = lewis_hydra.load_run(trained.id[:6])
    language = from_csv(run.path / "language.csv")
    assert np.array_equal(run.speak(language.inputs), language.messages)
    assert run.result["converged"] and np.array_equal(
        run.listen(language.messages), language.inputs
    )
    assert lewis_hydra.topsim(language.inputs, language.messages) == pytest.approx(
        run.result["topsim"]
    )
    assert lewis_hydra.load_results().run_id.tolist() == [run.id]
    assert torch.equal(torch.get_rng_state(), state)
    with pytest.raises(lewis_hydra.UserError, match="from 0 to 3"):
        run.speak([0, 4])


@pytest.mark.parametrize(
    "option",
    [
        ["estimator=gumbel"],
        ["channel=noisy"],
        ["agent=resetting", "agent.reset_receiver_every=70"],
        ["estimator=reinforce", "training.batch_size=256"],
    ],
    ids=lambda option: option[0],
)
def test_each_option_learns(option):
    run = lewis_hydra.train(*SMALL, "recipe=fast", "agent.hidden=32", "channel.c_voc=10", *option)
    assert run.result["train_acc"] > 0.9  # chance is 1 in 16


def test_editing_an_agent_or_what_it_imports_makes_a_new_run(tmp_path):
    agents = tmp_path / "agents.py"
    agents.write_text(agents.read_text() + "\nimport helper\n")
    ids = []
    for text in ("SIZE = 1\n", "SIZE = 1\n", "SIZE = 2\n"):
        (tmp_path / "helper.py").write_text(text)
        ids.append(lewis_hydra.train(*TINY, OWN).id)
    assert ids[0] == ids[1] != ids[2] and sys.modules["helper"].SIZE == 2


def test_stored_code_runs_only_when_trusted(tmp_path):
    trained = lewis_hydra.train(*TINY, OWN)
    (tmp_path / "agents.py").unlink()
    with pytest.raises(lewis_hydra.UserError, match="trust_code=True"):
        lewis_hydra.load_run(trained.id).listen([0, 0, 0])
    guess = lewis_hydra.load_run(trained.id, trust_code=True).listen([0, 1, 2])
    assert guess.tolist() == trained.listen([0, 1, 2]).tolist()


@pytest.mark.parametrize(
    ("words", "breach"),
    [
        ([OWN, "+agent.receiver.swap=true"], r"here \[7, 2, 4\], but got \[7, 4, 2\]"),
        ([OWN, "+agent.receiver.depth=2"], "unexpected keyword argument 'depth'"),
        (["+agent.sender._target_=agents.TerseSender"], "calls `say` 1 times, not c_len=3"),
        (["+agent.sender._target_=agents.Absent"], "agents defines no Absent"),
        (["+metrics.extra.wordy._target_=agents.wordy"], "must return a number"),
    ],
)
def test_a_breach_of_contract_is_reported_before_training(outputs, words, breach):
    with pytest.raises(lewis_hydra.UserError, match=breach):
        lewis_hydra.train(*TINY, *words)
    assert results(outputs) == []


def test_rescore_adds_a_metric_without_touching_the_rest(outputs, tmp_path):
    (tmp_path / "mine.py").write_text("def size(inputs, messages):\n    return messages.size\n")
    lewis_hydra.train(*TINY)
    (before,) = results(outputs)
    lewis("rescore", "--metric", "symbols=mine.size")
    assert results(outputs) == [before | {"metric_symbols": 14 * 3}]
    assert "must return a number" in lewis("rescore", "--metric", "agents.wordy", code=2).stderr
    measured = lewis_hydra.train(*TINY, "seed=1", "+metrics.extra.symbols._target_=mine.size")
    assert measured.result["extra"] == {"symbols": 14 * 3}


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(lewis_hydra.UserError, match="pip install pandas"):
        lewis_hydra.load_results(".")
