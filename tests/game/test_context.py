"""Games of context: a task that deals its rounds, and a Sender that sees the candidates."""

import json
import runpy
import shutil
import sys
from itertools import combinations, islice
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import entropy, spearmanr

import lewis_hydra
from lewis_hydra.errors import UserError
from lewis_hydra.game.tasks.base import Trial
from lewis_hydra.launching.memory import bytes_needed
from tests.support import naive
from tests.support.commands import ROOT, TINY
from tests.support.engines import check_shared_path, stored_trainer
from tests.support.games import LEAVE_ONE_OUT, REFERENCE, config_with, relative_error, trainer_with
from tests.support.launching import command, planned

WORLD = {"game.i_att": 3}
CONCEPTS = WORLD | {"game.task": {"_target_": "concept_game.Concepts", "size": 2}}
IN_CONTEXT = {"game.name": "discrimination", "game.candidates": 4, "game.sender_sees": "candidates"}
CONCEPT_WORDS = ["+game.task._target_=concept_game.Concepts", "+game.task.size=2", "game.i_att=3"]
IN_CONTEXT_WORDS = ["game=discrimination", "game.candidates=3", "game.sender_sees=candidates"]
ASKED = "+game.task._target_=dealt_games.Asked"


def own(name, **keywords):
    return {"_target_": f"dealt_games.{name}", **keywords}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("context")
    shutil.copy(ROOT / "examples/concept_game.py", folder)
    shutil.copy(ROOT / "tests/support/dealt_games.py", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "path", list(sys.path))
        yield folder


def nmi(rows):
    apart = entropy(rows.object.value_counts()) + entropy(rows.message.value_counts())
    return 2 - 2 * entropy(rows.value_counts(["object", "message"])) / apart


def train(*words, rounds=300, sizes=TINY):
    with patch("lewis_hydra.training.evaluation.TRIALS_TO_REPORT", rounds):
        return lewis_hydra.train(*sizes, "metrics.more=[nmi]", *words)


@pytest.fixture(scope="module")
def concepts(home):
    probe = "+probes.marks._target_=dealt_games.Marks"
    return train(*CONCEPT_WORDS, probe, "optimizer.lr=0.01", "agent.input_gain=3", rounds=8192)


def test_the_examples_distractors_share_as_many_values_as_its_label_says():
    task = runpy.run_path(str(ROOT / "examples/concept_game.py"))["Concepts"](3, 4)
    torch.manual_seed(0)
    dealt = task.deal(torch.arange(124))
    assert len(task.attributes.unique(dim=0)) == 124
    for row, concept in enumerate(task.attributes.tolist()):
        fixed = {(place, value) for place, value in enumerate(concept) if value < 4}
        inputs = dealt["inputs"][row]
        for_sender = inputs[:, :-1], inputs[:, -1]
        for objects, marks in for_sender, (dealt["candidates"][row], dealt["targets"][row]):
            assert marks.sum() == 10
            for values, mark in zip(objects.view(20, 3, 4).argmax(2).tolist(), marks, strict=True):
                expected = len(fixed) if mark else dealt["labels"]["shared"][row]
                assert len(fixed & set(enumerate(values))) == expected
        assert dealt["labels"]["shared"][row] < len(fixed)


@pytest.mark.parametrize(
    "keys",
    [
        CONCEPTS,
        CONCEPTS | {"estimator.name": "gumbel"},
        CONCEPTS | {"agent.receiver": own("Matching"), "game.view": own("Blur")},
        CONCEPTS
        | {"agent.encoder": own("Bent"), "channel.variable": True, "agent.impatient": True},
        {"game.task": own("Asked")},
        {"game.task": own("Asked", candidates=True)},
        IN_CONTEXT,
        IN_CONTEXT | {"agent.encoder": own("Bent"), "game.view": own("Blur")},
    ],
)
def test_the_cpu_engine_has_the_gradients_of_the_reference(keys, tmp_path):
    keys = keys if "estimator.name" in keys else LEAVE_ONE_OUT | keys
    check_shared_path(keys, 1e-4, lambda keys: stored_trainer(keys, tmp_path))


def test_the_gpu_engine_takes_the_same_steps_with_dealt_rounds(tmp_path):
    keys = CONCEPTS | LEAVE_ONE_OUT | {"optimizer.name": "sgd", "training.epoch_repeats": 1}
    weights = []
    for path in ("static", "reference"):  # an epoch's second batch is short
        trainer = stored_trainer(keys | {"training.path": path, "training.eval_every": 9}, tmp_path)
        list(islice(trainer.train(), 3))
        weights.append(torch.nn.utils.parameters_to_vector(trainer.agents.parameters()))
    assert relative_error(*weights) < 1e-6


def test_each_step_deals_afresh_and_an_inputs_messages_share_a_deal(tmp_path):
    trainer = stored_trainer(CONCEPTS | LEAVE_ONE_OUT | REFERENCE, tmp_path)
    first, second = (trainer.batches.draw(0) for _ in range(2))
    assert torch.equal(first.items, second.items)
    assert not torch.equal(first.trial.dealt["inputs"], second.trial.dealt["inputs"])
    for values in first.trial.tensors():
        assert torch.equal(values, values[::4].repeat_interleave(4, dim=0))

    play = trainer.step.play(trainer.agents.turn(0), first)
    assert torch.equal(play.candidates, first.trial.dealt["candidates"])
    head = trainer.agents["receiver"].head
    for row in (0, 5, 255):
        query = head.message(play.receiver_state[row])
        logits = [head.candidate(each).tanh() @ query for each in play.candidates[row]]
        torch.testing.assert_close(play.output[row], torch.stack(logits))


def test_our_sender_takes_a_set_as_a_set(tmp_path):
    encoder = stored_trainer(CONCEPTS, tmp_path).agents["sender"].encoder
    objects = torch.rand(5, 4, 13)
    torch.testing.assert_close(encoder(objects), encoder(objects[:, [2, 0, 3, 1]].repeat(1, 3, 1)))
    assert not torch.allclose(encoder(objects), encoder(objects[:, :3]))


def test_sender_sees_the_target_first_and_nothing_of_the_candidates_order():
    trainer = trainer_with(IN_CONTEXT | {"game.i_val": 4, "estimator.trials_per_message": 8})
    task = trainer.task
    trial = trainer.batches.draw(0).trial
    assert trial.candidates.dim() == 2  # a message is about one set of them
    scene = task.scene(trial)
    assert torch.equal(scene[:, 0], task.inputs_of(trial.items))
    for shown, items in zip(scene[:50], trial.candidates, strict=False):
        assert sorted(shown.tolist()) == sorted(task.inputs_of(items).tolist())
    assert torch.equal(scene, task.scene(Trial(trial.items, trial.candidates[:, [2, 0, 1, 3]])))


def test_the_language_has_the_rounds_that_are_reported(concepts):
    language = concepts.language()
    assert list(language) == [
        *("a1", "a2", "a3", "object", "dealt_round", "shared"),
        *("message", "split", "guess", "correct"),
    ]
    assert sorted(language.dealt_round) == list(range(len(language)))
    assert (language.shared < (language[["a1", "a2", "a3"]] < 4).sum(axis=1)).all()
    by_split = language.groupby("split")
    assert by_split.size().to_dict() == {"test": 12 * 683, "train": 112 * 74}
    assert by_split.object.nunique().to_dict() == {"test": 12, "train": 112}
    assert language.groupby("object").split.nunique().max() == 1
    for split, rows in by_split:
        assert 0 < rows.correct.mean() == pytest.approx(concepts.result[f"{split}_acc"])
    assert concepts.result["extra"]["fit"] == concepts.result["extra"]["coarser"] == 1


def test_all_seeds_are_scored_on_the_same_rounds(home):
    runs = [train(ASKED, "+game.task.split=true", f"seed={seed}") for seed in range(2)]
    first, second = (run.language().drop(columns=["message", "correct"]) for run in runs)
    pd.testing.assert_frame_equal(first, second)
    assert (first.a1 == first.a2).equals(first.split == "test")
    assert first.second.equals(first.asked)


def test_metrics_score_the_meanings_also_for_each_label(concepts, tmp_path):
    rows = concepts.language().query("split == 'train'")
    assert rows.groupby("object").message.nunique().max() > 1
    result = concepts.result
    assert result["nmi"] == pytest.approx(nmi(rows))
    copy = shutil.copy(concepts.path / "language.csv", tmp_path)
    options = ["--metrics", "nmi,consistency", "--format", "json"]
    scored = json.loads(command("score", copy, "--by", "shared", *options).out)
    assert sorted(record["shared"] for record in scored) == [0, 1, 2]

    command("rescore", "outputs", "--metrics", "consistency")
    stored = lewis_hydra.load_run(concepts.id).result
    for record in scored:
        some = rows[rows.shared == record["shared"]]
        expected = nmi(some)
        assert record["nmi"] == pytest.approx(expected)
        for metric in ("nmi", "consistency"):
            assert stored[f"{metric}_by_shared_{record['shared']}"] == pytest.approx(record[metric])
    compared = command("compare", "--by", "setting", "--metric", "nmi_by_shared_2").out
    assert f"{result['nmi_by_shared_2']:.3f}" in compared


def test_show_lists_rounds_with_their_labels(concepts):
    shown = concepts.show()
    assert "Messages for 12 of 8288 training rounds" in repr(shown)
    assert "shared" in shown.tables["messages"] and "shared" in shown.tables["held-out"]
    assert not shown.tables["held-out"].drop(columns="dealt_round").duplicated().any()


def test_show_counts_a_meaning_once_however_many_messages_it_shares(concepts):
    said = concepts.language().query("split == 'train'").drop_duplicates(["object", "message"])
    shared = said[said.duplicated("message", keep=False)]
    assert shared.object.duplicated().any()
    caption = f"{shared.message.nunique()} messages are shared, by {shared.object.nunique()} inputs"
    assert caption in repr(concepts.show())


@pytest.mark.parametrize("data", [[], ["game.data=objects.npz"]])
def test_a_language_in_context_scores_as_its_run_did(data, home):
    np.savez(home / "objects.npz", features=np.random.RandomState(0).rand(30, 3) * [1, 10, 100])
    sized = [word for word in TINY if not (data and word.startswith("game.i_val"))]
    run = train(*IN_CONTEXT_WORDS, *data, "agent.input_gain=3", sizes=sized)
    language = run.language()
    trained = language[language.split == "train"]
    assert trained.correct.mean() == pytest.approx(run.result["train_acc"])
    for source in (trained, run.path / "language.csv"):
        assert lewis_hydra.score(source)["topsim"] == pytest.approx(run.result["topsim"])
    objects = np.load("objects.npz")["features"][:3] if data else [[0, 1], [2, 2], [3, 0]]
    assert run.listen(run.speak(objects), objects) in range(3)
    with pytest.raises(UserError, match="takes a set of objects"):
        run.speak(objects[0])


def test_topsim_takes_no_two_rounds_of_one_input_for_a_pair(home, tmp_path):
    run = train(*IN_CONTEXT_WORDS, "agent.input_gain=3", rounds=100)
    rows = run.language().query("split == 'train'")
    rounds = [((row.a1, row.a2), tuple(row.message.split())) for row in rows.itertuples()]
    pairs = [(a, b) for a, b in combinations(rounds, 2) if a[0] != b[0]]
    apart = [np.not_equal(a[0], b[0]).sum() for a, b in pairs]
    edits = [naive.edit_distance(a[1], b[1]) for a, b in pairs]
    expected = pytest.approx(spearmanr(apart, edits).statistic)
    assert run.result["topsim"] == expected

    command("rescore", "outputs", "--metrics", "topsim_hamming_edit")
    assert lewis_hydra.load_run(run.id).result["topsim_hamming_edit"] == expected
    saved = rows[["message", "dealt_round", "a2", "a1"]].rename(columns=str.title)
    saved.to_csv(tmp_path / "saved.csv", sep=";", index=False)
    read = lewis_hydra.score(tmp_path / "saved.csv", attributes=["A1", "A2"], end="none")
    assert read["topsim"] == expected
    assert (read["read_as"]["rounds"], read["read_as"]["ignored"]) == ("Dealt_Round", [])


def test_a_finished_run_speaks_and_listens_in_rounds_that_it_is_given(home, concepts):
    dealt = runpy.run_path("concept_game.py")["Concepts"](3, 4, size=6).deal(torch.arange(9))
    said = concepts.speak(dealt["inputs"])
    assert np.array_equal(concepts.probabilities(dealt["inputs"]).argmax(axis=2), said)
    message = torch.eye(5)[said]
    expected = concepts.receiver(message, candidates=dealt["candidates"]).detach()
    assert concepts.listen(said, dealt["candidates"]) == pytest.approx(expected.numpy(), abs=1e-6)

    run = train(ASKED, "+game.task.candidates=true")
    seen = {"context": [1, 0], "candidates": np.eye(4)}
    assert run.listen(run.speak(np.ones(9)), seen).shape == (4,)
    with pytest.raises(UserError, match="a dictionary of candidates and context"):
        run.listen([0, 0, 0], np.eye(4))


def test_a_given_language_is_learnt_on_dealt_rounds(home):
    rows = [f"{a},{b},{a} {b} 0\n" for a in range(4) for b in range(4)]
    (home / "given.csv").write_text("a1,a2,message\n" + "".join(rows))
    run = train(ASKED, "language=given.csv")
    assert run.language().groupby("object").message.nunique().tolist() == [1] * 16
    assert run.language().message.nunique() == 16
    assert run.speak([[0, 1], [0, 1]]).shape == (2, 3)
    with pytest.raises(UserError, match=r"language cannot be combined with game.sender_sees"):
        train(*IN_CONTEXT_WORDS, "language=given.csv")


def test_what_hands_on_one_message_for_each_input_is_refused(concepts):
    with pytest.raises(UserError, match=r"parent cannot be combined with a game.task that deals"):
        planned(f"parent={concepts.id}")
    with pytest.raises(UserError, match=r"population.generations cannot be combined with a game"):
        planned(f"{ASKED} population.generations=2")
    with pytest.raises(UserError, match=r"game.sender_sees=candidates needs game=discrimination"):
        planned("game.sender_sees=candidates")
    with pytest.raises(UserError, match=r"sender_sees=candidates needs game.distractors=fresh"):
        config_with(IN_CONTEXT | {"game.distractors": "batch"})


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("tuple", "must return a dictionary, not tuple"),
        ("no_targets", "must return `targets`"),
        ("typo", "unknown key 'candidate'"),
        ("swapped", r"`candidates` as a tensor \[batch, k, n\], but .* 7 it is \[4, 7, 3\]"),
        ("flat", r"`candidates` as a tensor \[batch, k, n\], but .* it is \[7, 12\]"),
        ("array", r"`inputs` as a tensor \[batch, n\] or \[batch, objects, n\], but .* ndarray"),
        ("squeezed", r"`targets` .* for a batch of 1 it is \[\]"),
        ("ragged", "rounds of one shape"),
        ("too_many", "leave out `outputs`"),
        ("undefined", "`context` that are not finite"),
        ("generator", "other rounds for the same seed"),
        ("fraction", "label 'size' as whole numbers"),
        ("taken", "cannot call a label 'split'"),
        ("no_outputs", "needs `outputs`"),
        ("no_attributes", "has no `attributes`"),
        ("leak", "differ in their split"),
    ],
)
def test_a_wrong_deal_is_refused_at_the_launch_with_its_class(fault, cause, home):
    with pytest.raises(UserError, match=f"Faulty.*{cause}"):
        planned(f"+game.task._target_=dealt_games.Faulty +game.task.fault={fault}")


def test_a_dealt_task_leaves_no_tensor_behind_on_the_cpu(home, caplog):
    planned(" ".join([*CONCEPT_WORDS, "device=auto"]))
    assert "GPU" not in caplog.text


def test_the_memory_estimate_counts_the_objects_of_a_round(home):
    words = "+game.task._target_=concept_game.Concepts +game.task.size={} training.batch_size=100"
    small, large = (bytes_needed(*planned(words.format(size))) for size in (10, 100))
    assert large - small > 4 * 100 * 180 * 2 * 20  # at least both agents' objects themselves
