"""A launch that adds a probe measures finished runs from what they stored."""

import pytest

import lewis_hydra
from tests.support.training import train

PROBE = """
import torch

class Sure:
    def measure(self, play):
        sure = play.on("test").log_probs.exp().amax(dim=2).mean()
        return {"sure": sure, "draw": torch.rand(()), "late": play.stage == "late"}
"""
STAGES = "training.stages=[{name:early,steps:3},{name:late,steps:6}]"
ADDED = "+probes.p._target_=probe.Sure"
NAMES = ("metric_sure", "metric_draw", "metric_late")


@pytest.fixture(autouse=True)
def _probe(study):
    (study / "probe.py").write_text(PROBE)


def curve(run):
    return {row["step"]: [row[name] for name in NAMES] for row in run.history if NAMES[0] in row}


def test_snapshots_give_the_curve_that_training_would_have_logged(caplog):
    logged = train(f"{STAGES} {ADDED} outputs=logged")
    before = train(f"{STAGES} training.snapshot_every=3")
    after = train(f"{STAGES} training.snapshot_every=3 {ADDED}")
    assert after.result["train_seconds"] == before.result["train_seconds"]
    assert after.result["extra"] == logged.result["extra"] and "ignored" not in caplog.text
    assert sorted(curve(after)) == [0, 3, 6, 9]
    assert {step: curve(after)[step] for step in (3, 6, 9)} == curve(logged)
    assert len(lewis_hydra.compare(by="seed", metric="sure").curves) == 4


def test_an_edited_probe_replaces_its_values_and_its_curve(study):
    train(f"{STAGES} {ADDED}")
    (study / "probe.py").write_text(PROBE.replace('"sure": sure', '"sure": 7'))
    run = train(f"{STAGES} {ADDED}")
    assert run.result["extra"]["sure"] == 7 and list(curve(run)) == [9]

    written = (run.path / "result.json").stat().st_mtime_ns
    train(f"{STAGES} {ADDED}")
    assert (run.path / "result.json").stat().st_mtime_ns == written
