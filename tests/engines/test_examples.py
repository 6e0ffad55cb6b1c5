"""The examples that read an agent's state or the candidates do what they say."""

import torch
from torch.distributions import Normal, kl_divergence

from examples.information_bottleneck import Bottleneck
from examples.pragmatic import Pragmatic
from tests.support.games import LEAVE_ONE_OUT, advance, trainer_with

QUICK = LEAVE_ONE_OUT | {"optimizer.lr": 0.02, "training.batch_size": 16, "training.eval_every": 50}
QUICK |= {"training.order": "random", "training.stop_acc": 1.0, "estimator.entropy_weight": 0.05}


def test_the_bottleneck_is_a_kl_divergence():
    method = Bottleneck()
    method.setup(*trainer_with({}).agents.pairs[0])
    for parameter in method.parameters():
        torch.nn.init.normal_(parameter)
    state = torch.randn(5, 12)
    prior = Normal(method.prior_mean, (method.prior_log_variance / 2).exp())
    expected = kl_divergence(Normal(state, 1), prior).sum(dim=1)
    torch.testing.assert_close(method.information(state), expected)


def test_a_tighter_bottleneck_leaves_less_in_senders_state():
    def nats(beta):
        trainer = trainer_with(QUICK, own={"methods.narrow": lambda: Bottleneck(beta)})
        return advance(trainer, 100)[-1]["metric_state_nats"]

    assert nats(1.0) < 0.1 * nats(0.001)


def test_the_imagined_listener_alone_teaches_sender_to_name_the_target():
    def surprise(weight):
        keys = QUICK | {"game.name": "discrimination", "game.candidates": 4}
        keys |= {"training.frozen": ["receiver"]}
        trainer = trainer_with(keys, own={"methods.p": lambda: Pragmatic(8, 5, 3, weight)})
        trainer.agents["receiver"].head.message.weight.data.zero_()  # it ignores every message
        return advance(trainer, 200)[-1]["loss_p"]

    chance = torch.tensor(4.0).log()
    assert surprise(1.0) < 0.5 * chance < surprise(0.0)
