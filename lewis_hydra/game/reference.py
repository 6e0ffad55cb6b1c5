"""The game in plain PyTorch: the definition that the fast paths are tested against."""

import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.game.agents import one_hot
from lewis_hydra.game.batches import Batch
from lewis_hydra.game.estimators import Estimator, Outcome


class ReferenceGame:
    def __init__(
        self, config: Config, sender: nn.Module, receiver: nn.Module, *, bf16: bool = False
    ) -> None:
        self.config, self.sender, self.receiver, self.bf16 = config, sender, receiver, bf16

    def play(self, batch: Batch, estimator: Estimator) -> Outcome:
        said: list[Tensor] = []
        distributions: list[Tensor] = []

        def say(logits: Tensor) -> Tensor:
            distributions.append(logits.float().log_softmax(dim=1))
            said.append(estimator.choose(distributions[-1], batch.sampling[:, len(said)]))
            return said[-1]

        self.sender(self._encode(batch.inputs), say)
        message = torch.stack(said, dim=1)  # [rows, c_len, c_voc]
        log_probs = torch.stack(distributions, dim=1)  # [rows, c_len, c_voc]
        log_probs = log_probs.clamp(min=-1e30)  # a symbol masked with -inf must not give 0 * inf

        heard = message
        if self.config.channel.noise:
            noise = one_hot(batch.corruption.clamp(min=0), self.config.channel.c_voc)
            heard = message.where(batch.corruption[..., None] < 0, noise)
        guesses = self.receiver(heard).float().log_softmax(dim=2)  # [rows, i_att, i_val]

        return Outcome(
            cost=-guesses.gather(2, batch.inputs[..., None]).mean(dim=(1, 2)),
            log_prob=(message.detach() * log_probs).sum(dim=(1, 2)),
            entropy=-(log_probs.exp() * log_probs).sum(dim=2).mean(dim=1),
            message=message.argmax(dim=2),
        )

    def backward(self, batch: Batch, estimator: Estimator) -> tuple[Tensor, Outcome]:
        """Play a batch, add the loss's gradient to every parameter, and return the loss."""
        device = batch.inputs.device.type
        with torch.autocast(device, torch.bfloat16, enabled=self.bf16, cache_enabled=False):
            outcome = self.play(batch, estimator)
        loss = estimator.loss(outcome, batch.weight)
        torch.autograd.backward(loss)
        return loss.detach(), Outcome(*(part.detach() for part in outcome))

    @torch.no_grad()
    def speak(self, inputs: Tensor) -> Tensor:
        """Greedy messages: [rows, i_att] -> [rows, c_len]"""
        said: list[Tensor] = []

        def say(logits: Tensor) -> Tensor:
            said.append(logits.argmax(dim=1))
            return one_hot(said[-1], self.config.channel.c_voc)

        self.sender(self._encode(inputs), say)
        return torch.stack(said, dim=1)

    @torch.no_grad()
    def listen(self, messages: Tensor) -> Tensor:
        """Greedy guesses: [rows, c_len] -> [rows, i_att]"""
        logits: Tensor = self.receiver(one_hot(messages, self.config.channel.c_voc))
        return logits.argmax(dim=2)

    def _encode(self, inputs: Tensor) -> Tensor:
        return one_hot(inputs, self.config.game.i_val).flatten(1)
