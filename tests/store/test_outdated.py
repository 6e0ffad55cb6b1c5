"""Runs of earlier releases whose ids stand, but whose results a correction has changed."""

import pytest

from lewis_hydra.store import Store
from lewis_hydra.store.outdated import missing_from_result
from tests.support.games import config_with

OF_0_2_0 = {"lewis_hydra": "0.2.0"}
OF_0_3_0 = {"lewis_hydra": "0.2.0", "devices": ["x86_64 AVX2"]}
OF_0_4_0 = {"lewis_hydra": "0.4.0", "devices": ["x86_64 AVX2"]}
REACHED = {"stop_reason": "reached", "steps": 900, "steps_to_converge": 900}
STALLED = REACHED | {"stop_reason": "stalled"}
NEVER_STOPS = {
    "training.stop_acc": 1.0,
    "training.order": "random",
    "training.revisit": 0.4,
    "training.revisit_memory": 0.8,
}
CHOOSING = {"game.name": "discrimination", "game.candidates": 2}


@pytest.mark.parametrize(
    ("keys", "result", "provenance", "expected"),
    [
        ({}, REACHED, OF_0_2_0, False),
        (NEVER_STOPS, STALLED, OF_0_2_0, True),
        (NEVER_STOPS, STALLED, OF_0_3_0, False),
        (CHOOSING, REACHED, OF_0_3_0, False),
        (CHOOSING, STALLED, OF_0_3_0, True),
        (CHOOSING, STALLED | {"steps_to_converge": None}, OF_0_3_0, False),
        (CHOOSING, STALLED, OF_0_4_0, False),
    ],
)
def test_a_result_is_outdated_only_if_a_correction_touches_it(
    keys, result, provenance, expected, outputs
):
    result = result | {"provenance": provenance}
    assert bool(missing_from_result(Store.at(outputs), config_with(keys), result)) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [("self.norm.eval()", True), ("np.random.rand()", True), ("torch.rand(3)", False)],
)
def test_an_old_agent_is_outdated_if_it_sets_a_mode_or_draws_outside_torch(line, expected, outputs):
    store = Store.at(outputs)
    (store.code / "abc").mkdir(parents=True)
    (store.code / "abc/mine.py").write_text(line)
    config = config_with({})
    config.agent.sender = {"_target_": "mine.Sender", "_source_": "abc"}
    assert bool(missing_from_result(store, config, REACHED | {"provenance": OF_0_2_0})) == expected
    assert not missing_from_result(store, config, REACHED | {"provenance": OF_0_3_0})
