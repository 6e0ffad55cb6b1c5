"""Users' agents that misbehave on cue. Tests copy this file, as a user's own."""

import os
import time
from pathlib import Path

from torch import nn


class Receiver(nn.Module):
    """Waits while the file `gate` exists, and crashes in training while the file `bomb` does."""

    def __init__(self, i_att, i_val, c_voc, c_len, gate="", bomb="", swap=False, tag=0):
        super().__init__()
        self.shape = (i_val, i_att) if swap else (i_att, i_val)
        self.layers = nn.Sequential(nn.Dropout(0.1), nn.Linear(c_len * c_voc, i_att * i_val))
        self.gate, self.bomb, self.calls = gate, bomb, 0

    def forward(self, message):
        self.calls += 1
        if self.calls > 1 and self.bomb and Path(self.bomb).exists():
            if Path(self.bomb).read_text() == "hard":
                os._exit(9)
            raise RuntimeError("planted <b>fault</b>")
        if self.calls > 1 and self.gate and Path(self.gate).exists():
            time.sleep(0.5)
        return self.layers(message.flatten(1)).unflatten(1, self.shape)


class TerseSender(nn.Module):
    def __init__(self, i_att, i_val, c_voc, c_len):
        super().__init__()
        self.linear = nn.Linear(i_att * i_val, c_voc)

    def forward(self, inputs, say):
        say(self.linear(inputs))


def wordy(inputs, messages):
    return "high"
