"""Dialogues: one module of a user's, in which several speakers take turns."""

import shutil
import sys
from collections import defaultdict
from itertools import product

import pytest
import torch
from scipy.stats import entropy

import lewis_hydra
from lewis_hydra.errors import UserError
from lewis_hydra.game.tasks.base import Trial
from lewis_hydra.training.batches import Batch
from lewis_hydra.training.signalling import information
from tests.support.commands import QUIET, ROOT
from tests.support.engines import check_shared_path, stored_trainer
from tests.support.games import LEAVE_ONE_OUT, REFERENCE, trainer_with
from tests.support.launching import planned
from tests.support.stores import command
from tests.viewer.test_pages import Page

SHORT = ["recipe=faithful", "training.max_steps=6", *QUIET]
ONE_ATTRIBUTE = ["+game.task._target_=ask_back.OneAttribute", "game.i_att=3", "game.i_val=4"]
ASK_BACK = [*ONE_ATTRIBUTE, "+agent.dialogue._target_=ask_back.AskBack"]
TINY = "game.i_val=2 +agent.dialogue._target_=dialogues."


def dialogue(name):
    return {"agent.dialogue": {"_target_": f"dialogues.{name}"}}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dialogues")
    for name in ("examples/ask_back.py", "examples/repair.py", "tests/support/dialogues.py"):
        shutil.copy(ROOT / name, folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "path", list(sys.path))
        yield folder


def perfect(*words):
    module = "+agent.dialogue._target_=dialogues.Perfect"
    return lewis_hydra.train(*SHORT, *ONE_ATTRIBUTE, module, *words)


@pytest.fixture(scope="module")
def solved(home):
    return perfect("+probes.own._target_=dialogues.Listens")


def transcripts(module, task, item):
    """Yield each transcript's probability and cost, and uniform numbers that would sample it."""
    for symbols in product(range(2), range(3), range(2)):
        chances = []
        uniforms = []

        def say(logits, _speaker, symbols=symbols, chances=chances, uniforms=uniforms):
            probs = logits[0].softmax(dim=0)
            symbol = symbols[len(chances)]
            chances.append(probs[symbol])
            uniforms.append((probs[:symbol].sum() + probs[symbol] / 2).item())
            return torch.eye(len(probs))[None, symbol]

        output = module(task.inputs_of(item[None]), say)
        cost = torch.nn.functional.cross_entropy(output[0], task.attributes[item])
        yield torch.stack(chances).prod(), cost, uniforms


@pytest.mark.parametrize("path", ["reference", "shared"])
@pytest.mark.parametrize(
    "estimator",
    [
        {},
        LEAVE_ONE_OUT | {"estimator.messages_per_input": 2},
        {"estimator.custom": {"_target_": "dialogues.Reinforce"}},
    ],
)
def test_the_gradients_are_those_of_enumerating_every_transcript(tmp_path, estimator, path):
    keys = {"game.i_val": 2, "estimator.entropy_weight": 0.0, "training.path": path}
    trainer = stored_trainer(dialogue("Tiny") | keys | estimator, tmp_path)
    module = trainer.agents["dialogue"]
    train = trainer.task.splits["train"]
    messages = trainer.config.estimator.messages_per_input
    expected_cost = 0
    rows = []  # every outcome of a step, weighted by its probability
    for item in train:
        possible = list(transcripts(module, trainer.task, item))
        expected_cost += sum(chance * cost for chance, cost, _ in possible) / len(train)
        for drawn in product(possible, repeat=messages):
            weight = torch.stack([chance for chance, *_ in drawn]).prod() / len(train) / messages
            rows += [(item, weight.item(), uniforms) for *_, uniforms in drawn]
    expected = torch.autograd.grad(expected_cost, list(module.parameters()))

    items, weights, uniforms = map(torch.tensor, zip(*rows, strict=True))
    batch = Batch(Trial.of(items), weights, uniforms, None)
    trainer.engine.backward(trainer.step, trainer.agents.turn(0), batch)
    for (name, parameter), gradient in zip(module.named_parameters(), expected, strict=True):
        assert gradient.abs().max() > 1e-4, name
        torch.testing.assert_close(parameter.grad, gradient, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("keys", [{}, LEAVE_ONE_OUT, {"estimator.name": "gumbel"}])
def test_our_agents_as_a_dialogue_train_as_they_do_alone(tmp_path, keys):
    keys = keys | REFERENCE | {"training.max_steps": 6, "training.eval_every": 3}
    alone = trainer_with(keys)
    expected = [row for row in alone.train() if row]
    as_one = stored_trainer(keys | dialogue("Ours"), tmp_path)
    history = [row for row in as_one.train() if row]
    for row, wanted in zip(history, expected, strict=True):
        assert {name: row[name] for name in wanted} == pytest.approx(wanted, rel=1e-5)
    weights = as_one.agents["dialogue"].state_dict()
    torch.testing.assert_close(weights, alone.agents.state_dict(), rtol=1e-4, atol=1e-6)


KOTTUR = {
    "game.i_att": 3,
    "game.task": {"_target_": "task_and_talk.TwoAttributes"},
    "agent.dialogue": {"_target_": "task_and_talk.TaskAndTalk", "remembers": True},
}
REPAIR = {
    "game.name": "discrimination",
    "game.candidates": 3,
    "agent.dialogue": {"_target_": "repair.Repair"},
}


@pytest.mark.parametrize("game", [KOTTUR, REPAIR])
@pytest.mark.parametrize("estimator", [LEAVE_ONE_OUT, {"estimator.name": "gumbel"}])
def test_the_cpu_engine_has_the_references_gradients(tmp_path, game, estimator):
    found = []
    for path in ("shared", "reference"):
        keys = game | estimator | {"estimator.signalling": 1.0, "training.path": path}
        trainer = stored_trainer(keys, tmp_path)
        trainer.engine.backward(trainer.step, trainer.agents.turn(0), trainer.batches.draw(0))
        found.append({name: each.grad for name, each in trainer.agents.named_parameters()})
    assert all(gradient.any() for gradient in found[1].values())
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-5)


def naive_information(play, counted):
    groups = defaultdict(list)
    transcript = play.transcript
    for symbols, probs, spoken in zip(
        transcript.symbols.tolist(), transcript.log_probs.exp(), transcript.spoken, strict=True
    ):
        for place in counted:
            if spoken[place]:
                groups[tuple(symbols[:place])].append(probs[place].detach().double().numpy())
    total = 0
    for members in groups.values():
        total += len(members) * entropy(sum(members)) - sum(map(entropy, members))
    return total / len(play.weight)


@pytest.mark.parametrize(
    ("keys", "counted"),
    [
        ({"agent.input_gain": 5.0, "channel.variable": True}, [0, 1, 2]),
        (dialogue("BothInformed"), [0, 2]),
    ],
)
def test_signalling_pays_for_what_was_not_yet_said(tmp_path, keys, counted):
    trainer = stored_trainer(keys | REFERENCE | {"estimator.signalling": 2.0}, tmp_path)
    play = trainer.step.play(trainer.agents.turn(0), trainer.batches.draw(0))
    expected = naive_information(play, counted)
    assert expected > 1e-3
    assert information(play).item() == pytest.approx(expected, rel=1e-3)
    loss = trainer.step.loss(play)[0]
    trainer.estimator.config.signalling = 0.0
    assert (trainer.step.loss(play)[0] - loss).item() == pytest.approx(2 * expected, abs=1e-5)


def test_signalling_has_the_gradient_of_its_formula():
    trainer = trainer_with(REFERENCE | {"channel.c_len": 1, "agent.input_gain": 5.0})
    play = trainer.step.play(trainer.agents.turn(0), trainer.batches.draw(0))
    probs = play.log_probs[:, 0].exp()
    formula = torch.special.entr(probs.mean(dim=0)).sum() - play.entropy.mean()
    weights = play.sender.head.weight
    ours, expected = (
        torch.autograd.grad(each, weights, retain_graph=True)
        for each in (information(play), formula)
    )
    torch.testing.assert_close(ours, expected, rtol=1e-3, atol=1e-6)


def test_the_cpu_engine_computes_signalling_as_the_reference_does():
    keys = LEAVE_ONE_OUT | {"estimator.signalling": 5.0, "agent.input_gain": 5.0}
    check_shared_path(keys | {"channel.variable": True}, 1e-3)


def test_a_run_says_how_much_each_speaker_matters(solved):
    assert solved.result["train_acc"] == solved.result["test_acc"] == 1
    assert solved.result["shuffled_sender_acc"] == pytest.approx(1 / 4, abs=0.02)
    # Another round's question is the same one time in three, and else gets the same value by luck.
    assert solved.result["shuffled_receiver_acc"] == pytest.approx(1 / 3 + 2 / 3 / 4, abs=0.03)
    assert solved.result["extra"] == {"asked": 1, "vocabulary": 3, "senders": 1}


def test_each_speaker_has_its_language_and_scores(solved):
    language = solved.language()
    assert len(language) == 64 * 3
    for row in language.itertuples():
        assert int(row.message) == (row.a1, row.a2, row.a3)[int(row.message_receiver)]
    assert solved.result["distinct_messages"] == 4
    assert solved.result["distinct_messages_of_receiver"] == 3
    train = {"split": "train"}
    assert lewis_hydra.score(language, where=train)["topsim"] == solved.result["topsim"]
    asked = lewis_hydra.score(language, where=train, message="message_receiver")
    assert asked["message_entropy"] == solved.result["message_entropy_of_receiver"]
    assert lewis_hydra.score(solved.path / "language_receiver.csv")["distinct_messages"] == 3
    command("rescore", "--metrics", "nmi")
    row = lewis_hydra.load_results().set_index("run_id").loc[solved.id]
    assert row["nmi_of_receiver"] == pytest.approx(0, abs=1e-9)
    assert (row["c_voc"], row["c_len"]) == (4, 1)


def test_a_noisy_dialogue_is_scored_through_the_noise_that_its_speakers_met(home):
    run = perfect("+agent.dialogue.noise=0.3")
    assert run.result["train_acc"] == run.result["test_acc"] == 1
    language = run.language()
    assert language.correct.all()
    assert language.dealt_round.is_unique
    asked, again = language.message_receiver.str.split(expand=True).astype(int).T.to_numpy()
    first, second = language.message.str.split(expand=True).astype(int).T.to_numpy()
    assert again.mean() == pytest.approx(0.3, abs=0.02)
    assert (first == language[["a1", "a2", "a3"]].to_numpy()[range(len(asked)), asked]).all()
    assert (second == first * again).all()


def test_a_transcript_is_shown_turn_by_turn(solved):
    tables = solved.show(speaker="receiver").tables
    transcript = tables["transcripts"]
    assert list(transcript)[-3:] == ["1: receiver", "2: sender", "correct"]
    assert list(transcript["1: receiver"]) == list(tables["messages"].message)
    assert "The language of receiver" in command("show", solved.id, "--speaker", "receiver").out
    assert "only sender, receiver" in command("show", solved.id, "--speaker", "x", code=2).err
    page = Page("outputs", f"/language?id={solved.id}&speaker=receiver&symbol=2")
    turns = [each for each in page.all("AgGrid")[0]["columnDefs"] if "children" in each]
    assert [turn["headerName"] for turn in turns] == ["receiver", "sender"]
    assert [row["message 1"] for row in page.rows()] == [int(row["a3"]) for row in page.rows()]


def test_a_loaded_run_gives_its_module_and_no_agents(solved):
    with pytest.raises(UserError, match="trust_code"):
        _ = lewis_hydra.load_run(solved.id).dialogue
    assert solved.dialogue.sure.item() == pytest.approx(30, abs=1)
    with pytest.raises(UserError, match=r"run\.dialogue"):
        solved.speak([[0, 0, 0]])
    with pytest.raises(UserError, match=r"agent\.dialogue"):
        planned(f"parent={solved.id}")


def test_the_guides_game_converges_and_cannot_without_the_back_channel(home):
    words = [*SHORT[:1], *QUIET, *ASK_BACK, "estimator.signalling=1", "training.max_steps=400"]
    assert lewis_hydra.train(*words).result["converged"]
    deaf = lewis_hydra.train(*words, "+agent.dialogue.feedback=false").result
    assert deaf["train_acc"] < 0.7
    assert deaf["shuffled_receiver_acc"] == pytest.approx(deaf["train_acc"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Peeks", "its output depends on `inputs`"),
        ("PeeksInEvaluation", "its output depends on `inputs`"),
        ("AskerPeeks", "logits of receiver depend on `inputs`"),
        ("Frozen", "cannot learn"),
        ("OwnGenerator", "another round for the same seed"),
        ("Renames +agent.dialogue.names=[a,b,a]", 'never calls `say.logits, "sender".`'),
        ("Renames +agent.dialogue.names=[a,sender,sender]", "sender has logits of 3 and of 2"),
        ("Renames +agent.dialogue.names=[a,sender,a/b]", "letters, digits and _"),
        ("Renames +agent.dialogue.names=[a,sender,test]", "test needs another name"),
        ("Reinforce", "must be a torch.nn.Module"),
    ],
)
def test_a_dialogue_that_breaks_a_rule_is_refused_at_the_launch(home, name, cause):
    with pytest.raises(UserError, match=rf"agent\.dialogue \(dialogues\.\w+\).*{cause}"):
        planned(TINY + name)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("LearnsToPeek", "its output depends on `inputs`"), ("GrowsTalkative", "the same turns")],
)
def test_one_that_breaks_it_later_leaves_no_result(home, tmp_path, name, cause):
    with pytest.raises(UserError, match=cause):
        lewis_hydra.train(*SHORT, *(TINY + name).split(), f"outputs={tmp_path}")
    assert list(lewis_hydra.load_results(tmp_path).status) == ["failed"]


@pytest.mark.parametrize(
    "word",
    [
        "agent.hidden=32",
        "agent.impatient=true",
        "+agent.sender._target_=dialogues.Tiny",
        "channel.noise=0.1",
        "channel.variable=true",
        "channel.c_voc=7",
        "population.senders=2",
        "training.frozen=[sender]",
        "training.stages=[{steps:3,renew:[receiver]}]",
        "optimizer.sender_lr=0.1",
        "estimator.trials_per_message=4",
        "language=words.csv",
    ],
)
def test_a_typed_key_that_cannot_apply_is_refused_by_name(home, word):
    key = word.lstrip("+").partition("=")[0].removesuffix("._target_")
    with pytest.raises(UserError, match=rf"^{key}.*agent\.dialogue"):
        planned(f"recipe=faithful {TINY}Tiny {word}")


def test_a_recipes_keys_for_our_agents_are_dropped(home):
    (config,) = planned(f"recipe=faithful {TINY}Tiny channel.c_voc=3")
    assert config.lr == 0.02
    assert config.agent.memory_bias == 0


def test_signalling_makes_no_new_run_where_only_sender_speaks(home):
    game = "game=discrimination channel.c_len=2 +agent.dialogue._target_=repair.Repair"
    configs = planned(f"-m {game} +agent.dialogue.feedback=true,false estimator.signalling=1,2")
    assert [config.estimator.signalling for config in configs] == [1, 2, 0]
