"""A user's Receiver that passes its contract check, and then misbehaves in training."""

import ctypes
import os
import sys
from pathlib import Path

from torch import nn


class Receiver(nn.Module):
    def __init__(self, i_att, i_val, c_voc, c_len, how):
        super().__init__()
        self.linear, self.shape = nn.Linear(c_len * c_voc, i_att * i_val), (i_att, i_val)
        self.how, self.calls = how, 0

    def forward(self, message):
        self.calls += 1
        if self.how in ("spoil", "hang") and "pytest" in sys.modules:
            self.how = "never"  # planning tries the class in the test's own process
        if self.how == "spoil":  # as a fatal CUDA error does, for the rest of the process
            os.environ["SPOILT"] = "1"
        if self.how == "full_gpu" and os.environ.get("CUDA_VISIBLE_DEVICES") == "0":
            raise RuntimeError("CUDA out of memory")
        if "SPOILT" in os.environ:
            raise RuntimeError("CUDA error: device-side assert triggered")
        if self.calls > 3 and self.how == "exit":
            sys.exit(0)
        if self.calls > 3 and self.how == "undecodable":
            raise ValueError("cannot read " + os.fsdecode(b"caf\xe9\x1b[2J.csv"))
        if self.calls > 3 and self.how == "hang":
            Path("hanging").write_text(str(os.getpid()))
            for _ in range(20):
                ctypes.PyDLL(None).sleep(5)  # holds the interpreter's lock
        return self.linear(message.flatten(1)).unflatten(1, self.shape)
