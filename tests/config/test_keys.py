"""The rules for new keys, the combinations that are refused, and which engine plays what."""

import json
from dataclasses import asdict

import pytest

from lewis_hydra.config import (
    Config,
    check_playable,
    from_dict,
    run_id,
    setting_id,
)
from lewis_hydra.engines.table import able_engines, check_engine, plays_on_trees
from lewis_hydra.errors import UserError
from tests.support.commands import ROOT
from tests.support.games import config_with
from tests.support.launching import said

CHOOSING = {"game.name": "discrimination", "game.candidates": 5}


def test_keys_that_a_stored_run_predates_leave_its_id_alone():
    paths = list((ROOT / "tests/data").glob("store-*/runs/*/config.json"))
    ids = [run_id(from_dict(json.loads(path.read_text())["config"])) for path in paths]
    assert paths and ids == [path.parent.name[-12:] for path in paths]


@pytest.mark.parametrize(
    "keys",
    [{"game.validation_fraction": 0.1}, {"population.senders": 2}, {"agent.cell": "rnn"}],
)
def test_an_optional_key_names_a_run_apart(keys):
    config = config_with(keys)
    assert from_dict(asdict(config)) == config
    assert run_id(config) != run_id(Config()) and setting_id(config) != setting_id(Config())
    assert setting_id(config) == setting_id(config_with(keys | {"seed": 4, "device": "cpu"}))


def test_an_unknown_key_is_refused_with_the_nearest():
    values = asdict(Config())
    values["channel"]["nois"] = 0.1
    with pytest.raises(UserError, match=r"channel\.nois \(the nearest is channel\.noise\)"):
        from_dict(values)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"game.values": []}, "game.values"),
        ({"game.values": [3, 1]}, "game.values must be at least 2"),
        ({"game.values": [2000, 2000]}, "game.values=.* make too many"),
        ({"game.frequencies": "pareto"}, "game.frequencies must be uniform, zipf"),
        ({"game.frequencies": [1, 2]}, "2 weights for 100 inputs"),
        ({"game.frequencies": [0] * 100}, "numbers above 0"),
        ({"game.test_fraction": 0.6, "game.validation_fraction": 0.3}, "leave 10 of 100"),
        ({"game.i_att": 1, "game.test_fraction": 0.2}, "single attribute"),
        ({"game.candidates": 4}, "needs game=discrimination"),
        (CHOOSING | {"game.test_candidates": 101}, "game.test_candidates=101 needs more inputs"),
        (CHOOSING | {"game.distractors": "batch", "training.batch_size": 4}, "batch_size of 4"),
        ({"channel.length_cost": 0.1}, "needs channel=variable"),
        ({"channel.variable": True, "channel.c_voc": 3, "channel.c_len": 3}, "40 messages.*=4"),
        ({"agent.sender_cell": "ffn"}, "agent.sender_cell=ffn is a Receiver only"),
        ({"agent.cell": "transformer", "agent.hidden": 50}, "agent.hidden=50 .* agent.heads=4"),
        ({"agent.impatient": True, "agent.receiver_cell": "ffn"}, "agent.impatient"),
        ({"population.sender_speeds": [1, 1]}, "population.senders=1"),
        (
            {"population.receivers": 2, "language": "given.csv"},
            "population.* cannot be combined with parent",
        ),
        ({"training.path": "static", "population.senders": 17}, "static cannot play a population"),
        ({"training.path": "quick"}, "training.path must be one of auto, shared"),
    ],
)
def test_what_cannot_be_played_is_refused_by_name(keys, named):
    def plan():
        config = config_with(keys)
        check_engine(config)
        check_playable(config)

    with pytest.raises(UserError, match=named):
        plan()


def test_a_sweep_skips_fractions_that_leave_less_than_nothing_to_train_on(outputs):
    line = "-m recipe=faithful game.i_val=4 game.validation_fraction=0.2,0.95 dry_run=true"
    assert "1 skipped" in said(f"{line} outputs={outputs}")


def test_mixes_of_grus_and_lstms_stay_on_the_fast_engine():
    mixed = {"agent.sender_cell": "lstm", "agent.receiver_hidden": 7, "agent.receiver_layers": 2}
    assert able_engines(config_with(mixed | {"game.values": [2, 3]}), "cpu")[0] == "shared"
    assert plays_on_trees(config_with(mixed))
    assert not plays_on_trees(config_with({"agent.receiver_cell": "rnn"}))


def test_a_users_agents_are_captured_only_if_they_ask():
    values = asdict(Config())
    assert able_engines(from_dict(values), "cuda")[0] == "static"
    values["agent"]["sender"] = {"_target_": "mine.Sender"}
    assert able_engines(from_dict(values), "cuda") == ["reference"]
    values["training"]["path"] = "static"
    check_engine(from_dict(values))
