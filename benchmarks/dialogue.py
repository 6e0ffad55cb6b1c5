"""A step of Kottur's dialogue, beside the same step written in plain PyTorch."""

import time
from copy import deepcopy
from statistics import median
from typing import Any

import torch
from measuring import report
from step import NO_EVALUATION, TURNS, milliseconds, warmed_up

from lewis_hydra.engines.hardware import computing

KOTTUR = [
    "+game.task._target_=task_and_talk.TwoAttributes",
    "+agent.dialogue._target_=task_and_talk.TaskAndTalk",
    *("game.i_att=3", "game.i_val=4", "channel.c_voc=4"),
    *("recipe=paper", "training.order=random", "optimizer.lr=0.01", NO_EVALUATION),
]
STEPS = 10


class PlainTraining:
    """REINFORCE with a running mean and an entropy bonus, and Adam, as one would write them."""

    def __init__(self, trainer: Any) -> None:
        config = trainer.config
        self.module = deepcopy(trainer.agents["dialogue"])
        self.optimizer = torch.optim.Adam(self.module.parameters(), lr=config.lr)
        self.rules = trainer.task.rules
        self.train = trainer.task.splits["train"]
        self.inputs = trainer.task.encode(trainer.task.inputs)
        self.batch_size = config.batch_size
        self.entropy_weight = config.entropy_weight
        self.baseline = 0.0
        self.steps = 0

    def step(self) -> None:
        items = self.train[torch.randint(len(self.train), (self.batch_size,))]
        chosen = []
        entropies = []

        def say(logits: torch.Tensor, _speaker: str) -> torch.Tensor:
            log_probs = logits.log_softmax(dim=1)
            probs = log_probs.exp()
            symbol = torch.multinomial(probs, 1)
            chosen.append(log_probs.gather(1, symbol)[:, 0])
            entropies.append(-(probs * log_probs).sum(dim=1))
            return torch.zeros_like(logits).scatter_(1, symbol, 1)

        output = self.module(self.inputs[items], say, self.rules.context[items])
        cost = self.rules.cost(output, self.rules.targets[items])
        policy_loss = (cost.detach() - self.baseline) * sum(chosen)
        loss = cost + policy_loss - self.entropy_weight * sum(entropies) / len(entropies)
        self.optimizer.zero_grad()
        loss.mean().backward()
        self.optimizer.step()
        self.steps += 1
        self.baseline += (cost.mean().item() - self.baseline) / self.steps


def beside_plain(batch: int, rounds: int) -> dict[str, Any]:
    trainer = warmed_up([*KOTTUR, f"training.batch_size={batch}", f"channel.c_len={rounds}"])
    plain = PlainTraining(trainer)

    def plain_milliseconds() -> float:
        with computing(trainer.hardware, 1):
            start = time.process_time()
            for _ in range(STEPS):
                plain.step()
            return 1000 * (time.process_time() - start) / STEPS

    turns = [(plain_milliseconds(), milliseconds(trainer, STEPS)) for _ in range(TURNS)]
    theirs, ours = map(median, zip(*turns, strict=True))
    times = {"plain ms": theirs, "our ms": ours, "ours / plain": ours / theirs}
    return {"batch": batch, "rounds": rounds} | times


if __name__ == "__main__":
    sizes = ((32, 2), (256, 2), (1000, 2), (1000, 20))
    report("Kottur's dialogue, on one thread", [beside_plain(*each) for each in sizes])
