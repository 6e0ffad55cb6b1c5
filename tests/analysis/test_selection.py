"""`--where` and `where`, with comparisons."""

import pytest

import lewis_hydra
from tests.support.planted import command, plant

ACCURACIES = [0.5, 0.9, 0.95, None]  # by seed


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    outputs = tmp_path_factory.mktemp("where")
    for seed, accuracy in enumerate(ACCURACIES):
        plant(outputs, {"seed": seed}, test_acc=accuracy)
    return outputs


@pytest.mark.parametrize(
    ("words", "seeds"),
    [
        (["test_acc>0.9"], [2]),
        (["test_acc >= .9"], [1, 2]),
        (["test_acc<0.9"], [0]),
        (["test_acc<=9e-1"], [0, 1]),
        (["test_acc==0.9"], [1]),
        (["test_acc!=0.9,null"], [0, 2]),
        (["test_acc>0.6", "seed<2"], [1]),
        (["game.i_val>10"], []),
        (["n_test=10"], [0, 1, 2, 3]),
        (["converged=yes"], [0, 1, 2, 3]),  # as a table shows it
        (["converged!=Yes"], []),
        (["converged=1", "learner=no"], [0, 1, 2, 3]),
        (["seed=yes"], []),
    ],
)
def test_the_shell_and_python_choose_the_same_runs(store, words, seeds):
    options = [part for word in words for part in ("--where", word)]
    printed = command("results", store, *options, "--columns", "seed", "--format", "csv").out
    assert printed.split() == ["seed", *map(str, seeds)]
    assert list(lewis_hydra.load_results(store, where=words).seed) == seeds


def test_python_takes_a_comparison_as_text_or_as_a_value(store):
    for where in ("test_acc>0.6", {"test_acc": ">0.6"}, {"test_acc": [0.9, ">0.92"]}):
        assert list(lewis_hydra.load_results(store, where=where).seed) == [1, 2]
    frame = lewis_hydra.load_results(store)
    assert lewis_hydra.compare(frame, "recipe", "topsim", where="seed>0").groups.n[0] == 3


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("test_acc", "in quotes"),
        ("test_acc=>0.9", "test_acc>=0.9"),
        ("test_acc>90%", "one number"),
        ("0.5<test_acc<0.9", "one number"),
        ("agent.cell>1", "holds gru"),
        ("test_ac>0.5", "nearest is test_acc"),
    ],
)
def test_a_comparison_that_cannot_be_made_is_refused(store, word, cause):
    assert cause in command("results", store, "--where", word, code=2).err
