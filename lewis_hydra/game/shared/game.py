"""The same interface as `ReferenceGame`, computed on prefix trees."""

import numpy as np
import torch
from torch import Tensor

from lewis_hydra.config import Config
from lewis_hydra.game.agents import FrozenSender, Receiver, Sender
from lewis_hydra.game.batches import Batch
from lewis_hydra.game.estimators import Estimator, Outcome
from lewis_hydra.game.shared.agents import TreeReceiver, TreeSender
from lewis_hydra.game.shared.products import Bf16Products, Products


class SharedPrefixGame:
    def __init__(
        self,
        config: Config,
        sender: Sender | FrozenSender,
        receiver: Receiver,
        rows: int,
        *,
        bf16: bool,
    ) -> None:
        """No call may bring more than `rows` rows."""

        def on_trees(products: Products) -> tuple[TreeSender | FrozenSender, TreeReceiver]:
            return (
                sender if isinstance(sender, FrozenSender) else TreeSender(sender, rows, products),
                TreeReceiver(receiver, rows, config.channel.c_len, products),
            )

        self.config, self.products = config, Bf16Products() if bf16 else Products()
        learners = self.sender, self.receiver = on_trees(self.products)
        # Evaluation is always in fp32.
        self.speaker, self.listener = on_trees(Products()) if bf16 else learners
        self.offsets = config.game.i_val * np.arange(config.game.i_att)

    @np.errstate(all="ignore")  # the trainer reports a diverged run
    def backward(self, batch: Batch, estimator: Estimator) -> tuple[Tensor, Outcome]:
        c_len, weight = self.config.channel.c_len, batch.weight.numpy()
        active = batch.inputs.numpy() + self.offsets
        if isinstance(self.sender, FrozenSender):
            message = self.sender.look_up(batch.inputs).numpy().T.copy()
            totals = np.zeros((2, len(active)), np.float32)
        else:
            message, totals = self.sender.speak(active, batch.sampling.numpy())

        heard = message
        if self.config.channel.noise:
            corruption = batch.corruption.numpy().T.copy()
            heard = np.where(corruption < 0, message, corruption)
        cost = self.receiver.backward(heard, active, weight)
        outcome = Outcome(*map(torch.from_numpy, (cost, totals[0], totals[1] / c_len, message.T)))

        if isinstance(self.sender, TreeSender):
            d_log_prob = weight * estimator.advantage(outcome.cost).numpy()
            d_entropy = weight * (-estimator.entropy_weight / c_len)
            self.sender.backward(np.array([d_log_prob, d_entropy]))
        return estimator.loss(outcome, batch.weight), outcome

    def speak(self, inputs: Tensor) -> Tensor:
        if isinstance(self.speaker, FrozenSender):
            return self.speaker.look_up(inputs)
        return torch.from_numpy(self.speaker.speak(inputs.numpy() + self.offsets)[0].T)

    def listen(self, messages: Tensor) -> Tensor:
        return torch.from_numpy(self.listener.guess(messages.numpy().T.copy()))
