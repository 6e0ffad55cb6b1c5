"""The choice of device and precision."""

from functools import partial

import pytest
import torch

from lewis_hydra.engines.hardware import choose_hardware, tensor_float_32
from lewis_hydra.errors import UserError
from lewis_hydra.game.agents.sender_receiver import Sender
from tests.support.engines import stored_trainer
from tests.support.games import advance, config_with, trainer_with


@pytest.mark.parametrize("users", ["ieee", "tf32"])
def test_strict_fp32_covers_cudnn_and_leaves_the_users_choice_alone(request, users):
    libraries = torch.backends.cuda.matmul, torch.backends.cudnn.rnn, torch.backends.cudnn.conv
    seen = set()

    class Watching(Sender):
        def forward(self, inputs, say):
            seen.update(library.fp32_precision for library in libraries)
            super().forward(inputs, say)

    for library in libraries:
        request.addfinalizer(partial(setattr, library, "fp32_precision", library.fp32_precision))
        library.fp32_precision = users
    advance(trainer_with({"training.path": "reference", "training.eval_every": 1}, Watching), 1)
    assert seen == {"ieee"} and {library.fp32_precision for library in libraries} == {users}


def test_a_missing_gpu_is_the_cpu_for_auto_and_an_error_for_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_hardware(config_with({})).device.type == "cpu"
    with pytest.raises(UserError, match="device=cuda"):
        choose_hardware(config_with({"device": "cuda"}))


@pytest.mark.parametrize(
    ("has_bf16", "keys", "precision"),
    [
        (True, {}, "bf16"),
        (False, {}, "fp32"),
        (True, {"training.precision": "fp32"}, "fp32"),
        (True, {"agent.hidden": 64}, "fp32"),
        (True, {"training.path": "reference"}, "fp32"),
        (True, {"estimator.name": "gumbel", "agent.receiver_cell": "rnn"}, "bf16"),
    ],
)
def test_bf16_is_chosen_only_where_it_pays(monkeypatch, has_bf16, keys, precision):
    monkeypatch.setattr("lewis_hydra.engines.hardware.cpu_has_bf16", lambda: has_bf16)
    assert choose_hardware(config_with(keys | {"device": "cpu"})).precision == precision


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("methods", {"own": {"_target_": "own_games.LossOfEverything"}}),
        ("agent.sender", {"_target_": "own_games.MaskedSender"}),
        ("agent.receiver", {"_target_": "own_games.ScaledReceiver"}),
        ("optimizer.custom", {"_target_": "torch.optim.RMSprop"}),
    ],
)
def test_a_treatment_keeps_the_precision_of_its_control(monkeypatch, tmp_path, key, value):
    monkeypatch.setattr("lewis_hydra.engines.hardware.cpu_has_bf16", lambda: True)
    trainer = stored_trainer({"agent.hidden": 256, "training.batch_size": 8, key: value}, tmp_path)
    assert trainer.engine.precision == "bf16"
    advance(trainer, 2)
    assert trainer.optimizer.all_finite()


@pytest.mark.parametrize("enabled", [False, True])
def test_an_agent_can_set_cudnns_flags(enabled):
    with tensor_float_32(enabled):
        with torch.backends.cudnn.flags(enabled=False):
            pass
        assert torch.backends.cudnn.allow_tf32 == torch.backends.cuda.matmul.allow_tf32 == enabled
