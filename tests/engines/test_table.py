"""Which engine plays which run."""

from dataclasses import make_dataclass, replace

import pytest

from lewis_hydra.config import Config
from lewis_hydra.config.keys import keys_of, optional, with_values
from lewis_hydra.config.kinds import ESTIMATORS, OPTIMIZERS, TASKS
from lewis_hydra.engines.table import able_engines, check_engine
from lewis_hydra.errors import UserError
from tests.support.engines import stored_trainer
from tests.support.games import REFERENCE, advance

GROUPS = [key.name for key in keys_of(Config).values() if key.section and key.in_id != "never"]


def with_made_up_key(config, group, value):
    section = getattr(config, group) if group else config
    wider = make_dataclass("Wider", [("made_up", int, optional(0))], bases=(type(section),))
    section = wider(**vars(section), made_up=value)
    return replace(config, **{group: section}) if group else section


@pytest.mark.parametrize("group", ["", *GROUPS])
@pytest.mark.parametrize(("engine", "device"), [("shared", "cpu"), ("static", "cuda")])
def test_a_fast_engine_declines_a_key_that_it_was_never_taught(group, engine, device):
    config = Config()
    assert able_engines(with_made_up_key(config, group, 0), device) == [engine, "reference"]
    assert able_engines(with_made_up_key(config, group, 1), device) == ["reference"]
    config.training.path = engine
    with pytest.raises(UserError, match=rf"{engine} cannot play {group}\.?made_up$"):
        check_engine(with_made_up_key(config, group, 1))


@pytest.mark.parametrize(
    ("key", "kinds"),
    [("game.name", TASKS), ("estimator.name", ESTIMATORS), ("optimizer.name", OPTIMIZERS)],
)
def test_a_fast_engine_declines_a_value_that_it_was_never_taught(key, kinds, monkeypatch):
    known = next(iter(kinds.values()))
    monkeypatch.setitem(kinds, "new", type(known)(known.location))
    config = with_values(Config(), {key: "new"})
    assert able_engines(config, "cpu") == able_engines(config, "cuda") == ["reference"]
    with pytest.raises(UserError, match=f"shared cannot play {key}=new$"):
        check_engine(with_values(config, {"training.path": "shared"}))


@pytest.mark.parametrize("method", ["CostOfEverything", "LossOfEverything"])
def test_a_method_stays_on_the_cpu_engine_and_has_the_references_history(tmp_path, method):
    keys = {"methods": {"own": {"_target_": f"own_games.{method}"}}, "training.eval_every": 2}
    trainer = stored_trainer(keys, tmp_path)
    assert able_engines(trainer.config, "cpu")[0] == "shared"
    assert able_engines(trainer.config, "cuda") == ["reference"]
    expected = advance(stored_trainer(keys | REFERENCE, tmp_path), 4)
    assert advance(stored_trainer(keys, tmp_path), 4) == [pytest.approx(r, 1e-3) for r in expected]
