"""Whatever a user's objects keep is saved with a run, or the run says that it cannot be."""

import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import lewis_hydra
from lewis_hydra.training.attributes import Attributes, from_bytes, to_bytes
from lewis_hydra.training.checkpoints import UnfitCheckpointError
from tests.support.commands import ROOT, fingerprint
from tests.support.games import advance, trainer_with
from tests.support.training import train, train_with_kills

SHORT = "training.max_steps=7"
ANNEALED = "+agent.sender._target_=stateful.Annealed"
GLOBALS = "+methods.globals._target_=stateful.Globals"
STATEFUL = [
    GLOBALS,
    "+methods.books._target_=stateful.Bookkeeper",
    ANNEALED,
    "+game.task._target_=stateful.GrowingStakes",
]


@pytest.fixture(autouse=True)
def _classes(study):
    shutil.copy(ROOT / "tests/support/stateful.py", study)


@pytest.mark.parametrize("words", STATEFUL)
def test_one_id_has_one_result_whether_it_was_killed_or_continued(words):
    calm = train(f"{SHORT} {words} outputs=calm")
    assert fingerprint(train_with_kills(f"{SHORT} {words}", (3, 5)).path) == fingerprint(calm.path)

    train(f"training.max_steps=5 {words} outputs=continued")
    continued = train(f"{SHORT} {words} outputs=continued")
    assert "continued_from" in continued.result["provenance"]
    assert fingerprint(continued.path) == fingerprint(calm.path)


def test_a_files_variables_begin_anew_in_each_run():
    first = fingerprint(train(f"{SHORT} {GLOBALS}").path)
    assert fingerprint(train(f"{SHORT} {GLOBALS} redo=true").path) == first


def test_a_probe_may_not_draw_from_the_generator_that_training_uses(study):
    with pytest.raises(lewis_hydra.UserError, match=r"`stateful\.rng`.*another file"):
        train(f"{SHORT} {GLOBALS} +probes.drawn._target_=stateful.DrawingProbe")
    shutil.copy("stateful.py", "probing.py")
    probed = train(f"{SHORT} {GLOBALS} +probes.drawn._target_=probing.DrawingProbe")
    plain = train(f"{SHORT} {GLOBALS} outputs=plain")
    assert fingerprint(probed.path)[-1] == fingerprint(plain.path)[-1]


def test_an_agent_is_loaded_with_its_attributes():
    run = train(f"{SHORT} {ANNEALED} training.snapshot_every=2")
    language = run.language()
    said = run.speak(language[["a1", "a2"]].to_numpy())
    stored = np.loadtxt(run.path / "language.csv", delimiter=",", skiprows=1, dtype=str)
    assert run.sender.steps == 7 and not run.sender.training
    assert len(np.unique(said, axis=0)) >= len(np.unique(stored[:, 2:], axis=0)) > 1
    assert lewis_hydra.load_run(run.id, step=4, trust_code=True).sender.steps == 4


def test_state_that_cannot_be_saved_fails_the_run_at_its_next_checkpoint():
    words = f"{SHORT} +methods.late._target_=stateful.LateHoarder"
    with pytest.raises(lewis_hydra.UserError, match=r"methods\.late .*`kept`, a generator"):
        train(f"{words} training.checkpoint_seconds=0")
    run = train(words)
    assert not (run.path / "before_cap.safetensors").exists()


def test_loading_attributes_calls_nothing_but_data(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    forged = to_bytes((pickle.dumps(({("", "a"): Touch()}, [])).decode("latin-1"), []))
    with pytest.raises(pickle.UnpicklingError):
        Attributes(SimpleNamespace()).load(forged, torch.device("cpu"))
    assert not (tmp_path / "touched").exists()


def test_state_from_any_gpu_loads_on_another_device(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:1")
        saved = to_bytes([torch.arange(3)])
    assert b"cuda:1" in saved.numpy().tobytes()
    assert from_bytes(saved, torch.device("cpu"))[0].tolist() == [0, 1, 2]


def test_nan_weights_are_never_saved_and_the_method_is_named(outputs):
    words = "training.eval_every=7 training.checkpoint_seconds=0"
    with pytest.raises(lewis_hydra.UserError, match=r"NaN by step 4: look in methods\.root"):
        train(f"{SHORT} {words} +methods.root._target_=stateful.UndefinedGradient")
    (checkpoint,) = outputs.glob("runs/*/checkpoint.safetensors")
    assert all(np.isfinite(array).all() for array in load_file(checkpoint).values())


def test_a_checkpoint_that_an_earlier_release_saved_with_nan_is_not_resumed():
    trainer = trainer_with({})
    advance(trainer, 1)
    tensors, progress = trainer.state_dict()
    tensors["optimizer.mean.0"].fill_(torch.nan)
    with pytest.raises(UnfitCheckpointError, match="NaN"):
        trainer_with({}).load_state_dict(tensors, progress)
