"""A Sender and a Receiver without recurrence. docs/guide/game.md gives the contracts."""

from collections.abc import Callable

from torch import Tensor, nn


class ParallelSender(nn.Module):
    """Chooses every symbol from the input alone, whatever it has said so far."""

    def __init__(self, i_att: int, i_val: int, c_voc: int, c_len: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(i_att * i_val, hidden),
            nn.Tanh(),
            nn.Linear(hidden, c_len * c_voc),
            nn.Unflatten(1, (c_len, c_voc)),
        )

    def forward(self, inputs: Tensor, say: Callable[[Tensor], Tensor]) -> None:
        for logits in self.layers(inputs).unbind(dim=1):  # each [batch, c_voc]
            say(logits)


class BagReceiver(nn.Module):
    """Hears how often each symbol was said, but not in what order."""

    def __init__(self, i_att: int, i_val: int, c_voc: int, c_len: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(c_voc, hidden),
            nn.Tanh(),
            nn.Linear(hidden, i_att * i_val),
            nn.Unflatten(1, (i_att, i_val)),
        )

    def forward(self, message: Tensor) -> Tensor:
        return self.layers(message.sum(dim=1))  # [batch, c_len, c_voc] -> [batch, i_att, i_val]
