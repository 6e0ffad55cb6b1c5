"""The Python API, and users' own code."""

import shutil
import sys

import numpy as np
import pytest
import torch

import lewis_hydra
from lewis_hydra.store.languages import parse
from tests.support.commands import ROOT, SMALL, TINY, lewis, results

OWN = "+agent.receiver._target_=agents.Receiver"
GAME = "+game.task._target_=agents.Comparison"
NUMBERS = " ".join(str(n / 20) for n in range(20))
OF_ANY_GAME = [word for word in TINY if not word.startswith("game.")]


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    shutil.copy(ROOT / "tests/support/agents.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_a_loaded_run_speaks_and_listens_as_it_was_scored():
    state = torch.get_rng_state()
    trained = lewis_hydra.train(*SMALL, "recipe=fast")
    run = lewis_hydra.load_run(trained.id[:6])
    language = parse((run.path / "language.csv").read_bytes())[0]
    assert np.array_equal(run.speak(language.inputs), language.messages)
    assert run.result["converged"] and np.array_equal(
        run.listen(language.messages), language.inputs
    )
    assert lewis_hydra.topsim(language.inputs, language.messages, end="none") == pytest.approx(
        run.result["topsim"]
    )
    assert lewis_hydra.load_results().run_id.tolist() == [run.id]
    assert torch.equal(torch.get_rng_state(), state)
    with pytest.raises(lewis_hydra.UserError, match="from 0 to 3"):
        run.speak([0, 4])


def test_the_example_game_is_scored_by_its_own_rules(tmp_path):
    shutil.copy(ROOT / "examples/my_game.py", tmp_path)
    run = lewis_hydra.train(*TINY, "+game.task._target_=my_game.Sum")
    for name, suffix in ("language.csv", ""), ("language_test.csv", "_test"):
        said = parse((run.path / name).read_bytes())[0].messages
        inputs = np.loadtxt(run.path / name, delimiter=",", skiprows=1, usecols=(0, 1))
        miss = np.abs(run.listen(said).argmax(axis=1) - inputs.sum(axis=1))
        assert run.result["test_acc" if suffix else "train_acc"] == pytest.approx(
            (miss == 0).mean()
        )
        assert run.result["extra"][f"miss{suffix}"] == pytest.approx(miss.mean())
        assert run.history[-1][f"metric_miss{suffix}"] == pytest.approx(miss.mean())
    with pytest.raises(lewis_hydra.UserError, match="trust_code=True"):
        lewis_hydra.load_run(run.id).speak([0, 0])


def test_a_games_id_follows_its_source_and_the_files_that_it_reads(tmp_path):
    words, ids = [*OF_ANY_GAME, GAME], []
    for numbers in (NUMBERS, NUMBERS, NUMBERS + " 0.55"):
        (tmp_path / "numbers.txt").write_text(numbers)
        ids.append((run := lewis_hydra.train(*words)).id)
    with (tmp_path / "agents.py").open("a") as source:
        source.write("EDITED = True\n")
    assert ids[0] == ids[1] != ids[2] != lewis_hydra.train(*words).id
    assert run.listen(run.speak([[0.3], [0.9]]), [[0.5], [0.5]]).shape == (2, 1)


def test_a_users_receiver_gets_candidates_and_lengths():
    words = ["game=discrimination", "channel=variable", "+agent.receiver._target_=agents.Chooser"]
    assert lewis_hydra.train(*TINY, *words).result["steps"] == 5


def test_a_users_metric_is_logged_in_training_and_changes_nothing():
    words = [*TINY, "training.eval_every=2", "metrics.every=2"]
    plain = lewis_hydra.train(*words, "outputs=plain")
    measured = lewis_hydra.train(*words, "+metrics.extra.size._target_=agents.noisy_size")
    assert [row["metric_size"] for row in measured.history] == [14 * 3] * 3
    assert [row["loss"] for row in measured.history] == [row["loss"] for row in plain.history]


def test_a_tensor_left_on_the_cpu_is_found_without_a_gpu(caplog):
    words = [*TINY, "+agent.receiver._target_=agents.HomeboundReceiver"]
    with pytest.raises(lewis_hydra.UserError, match=r"at line \d+ \(weighted.*on a GPU"):
        lewis_hydra.train(*words, "device=cuda")
    lewis_hydra.train(*TINY, OWN, "device=auto")
    assert "on a GPU" not in caplog.text


def test_an_agent_on_the_import_path_can_be_edited_within_one_process(tmp_path):
    (tmp_path / "library").mkdir()
    source = shutil.move(tmp_path / "agents.py", tmp_path / "library")
    sys.path.append(str(tmp_path / "library"))
    before = lewis_hydra.train(*TINY, OWN).id
    with open(source, "a") as file:
        file.write("EDITED = True\n")
    assert lewis_hydra.train(*TINY, OWN).id != before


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
        (["+agent.sender._target_=__main__.Mine"], "%%writefile my_code.py"),
        ([GAME, "+game.task.fault=exit"], "raised SystemExit at line"),
        ([GAME, "+game.task.fault=mean"], r"`cost` must return one for each row, here \[7\]"),
        ([GAME, "+game.task.fault=detached"], "no gradient"),
        ([GAME, "+game.task.fault=soft"], "`right` must return true or false"),
        ([GAME, "game.sample=10"], "game.sample cannot be combined with .*game.task"),
        (["+metrics.extra.wordy._target_=agents.wordy"], "must return a number"),
    ],
)
def test_a_breach_of_contract_is_reported_before_training(outputs, tmp_path, words, breach):
    (tmp_path / "numbers.txt").write_text(NUMBERS)
    with pytest.raises(lewis_hydra.UserError, match=breach):
        lewis_hydra.train(*(OF_ANY_GAME if GAME in words else TINY), *words)
    assert not list(outputs.glob("runs/*"))


def test_rescore_adds_a_metric_without_touching_the_rest(outputs, tmp_path):
    (tmp_path / "mine.py").write_text("def size(inputs, messages):\n    return messages.size\n")
    lewis_hydra.train(*TINY)
    (before,) = results(outputs)
    lewis("rescore", "--metric", "symbols=mine.size")
    assert results(outputs) == [before | {"metric_symbols": 14 * 3}]
    assert "must return a number" in lewis("rescore", "--metric", "agents.wordy", code=2).stderr
    measured = lewis_hydra.train(*TINY, "seed=1", "+metrics.extra.symbols._target_=mine.size")
    assert measured.result["extra"] == {"symbols": 14 * 3}
