"""Feedback under noise, after Nikolaus (2024). Play it with game=discrimination."""

import torch
from torch import nn


class Repair(nn.Module):
    """Noise garbles some of Sender's symbols. After each, Receiver may say one of two back."""

    def __init__(self, n_features, c_voc, c_len, noise=0.5, feedback=True, hidden=48):
        super().__init__()
        self.c_len = c_len
        self.noise = noise
        self.feedback = feedback
        self.see = nn.Linear(n_features, hidden)
        self.sender = nn.GRUCell(n_features + c_voc + 2, hidden)
        self.speak = nn.Linear(hidden, c_voc)
        self.receiver = nn.GRUCell(c_voc + 1, hidden)
        self.reply = nn.Linear(hidden, 2)
        self.query = nn.Linear(hidden, hidden)
        self.candidate = nn.Linear(n_features, hidden)
        # PyTorch's own scale takes every input to be active, but few of a one-hot's are.
        for weight in (self.see.weight, self.sender.weight_ih, self.receiver.weight_ih):
            nn.init.normal_(weight, std=0.5)

    def forward(self, inputs, say, candidates):
        of_sender = self.see(inputs)
        of_receiver = None
        symbol = inputs.new_zeros(len(inputs), self.speak.out_features)
        reply = inputs.new_zeros(len(inputs), 2)
        for _ in range(self.c_len):
            of_sender = self.sender(torch.cat([inputs, symbol, reply], dim=1), of_sender)
            symbol = say(self.speak(of_sender), "sender")
            # Noise puts a symbol of its own in its place, in evaluation too.
            garbled = (torch.rand_like(symbol[:, :1]) < self.noise).float()
            heard = torch.cat([symbol * (1 - garbled), garbled], dim=1)
            of_receiver = self.receiver(heard, of_receiver)
            if self.feedback:
                reply = say(self.reply(of_receiver), "receiver")
        return (self.candidate(candidates).tanh() @ self.query(of_receiver)[..., None])[..., 0]
