"""A user's game, encoder, view and methods, for the engines' tests."""

from contextlib import suppress

import torch

import lewis_hydra


class Nearer:
    """Receiver must give the offset from a point that it sees to the one that Sender sees."""

    outputs = 2

    def __init__(self):
        random = torch.Generator().manual_seed(0)
        self.inputs, self.context = torch.randn(2, 40, 2, generator=random)
        self.targets = self.inputs - self.context

    def cost(self, output, target):
        return (output - target).square().mean(dim=1)

    def right(self, output, target):
        return self.cost(output, target) < 0.1


class Encoder(torch.nn.Sequential):
    def __init__(self):
        super().__init__(torch.nn.LazyLinear(6), torch.nn.Tanh())


class Jitter:
    def __call__(self, inputs):
        return inputs + 0.1 * torch.randn_like(inputs)


def mixed(parts):
    """Return a number for each row that depends on every entry of these tensors."""
    rows = torch.cat([part.reshape(len(part), -1).float() for part in parts], dim=1)
    return 0.1 * rows.clamp(-9, 9).sin() @ torch.arange(rows.shape[1], device=rows.device).cos()


def members(play):
    """Return all that a method is shown, as far as this game has it."""
    names = "inputs said message log_probs spoken heard output task_loss log_prob entropy symbols"
    parts = [getattr(play, name) for name in f"{names} weight correct".split()]
    for name in ("sender_state", "receiver_state", "candidates", "context", "targets"):
        with suppress(lewis_hydra.UserError):
            parts.append(getattr(play, name))
    return [*parts, play.replay(play.sender), play.length_cost + 0 * play.weight]


class CostOfEverything:
    def cost(self, play):
        return mixed([*members(play), play.attributes])


class LossOfEverything(CostOfEverything, torch.nn.Module):
    """It has a cost too, which is the first to ask for each member, and without gradients."""

    def __init__(self):
        torch.nn.Module.__init__(self)
        self.scale = torch.nn.Parameter(torch.ones(()))

    def loss(self, play):
        return self.scale * mixed(members(play))


class GradientPenalty:
    def loss(self, play):
        weights = [*play.sender.parameters(), *play.receiver.parameters()]
        weights = [weight for weight in weights if weight.requires_grad]
        total = (play.task_loss * play.entropy + play.output.flatten(1)[:, 0]).mean()
        slopes = torch.autograd.grad(total, weights, create_graph=True, allow_unused=True)
        return 0.1 * sum(slope.square().sum() for slope in slopes if slope is not None)


class Hooks:
    """Changes both agents from outside."""

    def setup(self, sender, receiver):
        for agent in (sender, receiver):
            if hasattr(agent, "cells") and not agent.cells._forward_hooks:
                agent.cells.register_forward_hook(lambda _module, _given, output: 0.5 * output)


class SameSender(lewis_hydra.Sender):
    pass


class MaskedSender(lewis_hydra.Sender):
    """Never says its first symbol, if it has another."""

    def forward(self, inputs, say):
        def masked(logits):
            banned = (torch.arange(logits.shape[1]) == 0) & (logits.shape[1] > 1)
            return say((logits / 2).masked_fill(banned, -torch.inf))

        super().forward(inputs, masked)


class PartlyFrozenSender(lewis_hydra.Sender):
    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.embedding.requires_grad_(False)


class OwnSender(torch.nn.Module):
    """Not ours at all, with a cell of PyTorch's."""

    def __init__(self, n_features, c_voc, c_len, **_):
        super().__init__()
        self.c_len = c_len
        self.cell = torch.nn.LSTMCell(n_features + c_voc, 7)
        self.out = torch.nn.Linear(7, c_voc)

    def forward(self, inputs, say):
        symbol = inputs.new_zeros(len(inputs), self.out.out_features)
        state = None
        for _ in range(self.c_len):
            state = self.cell(torch.cat([inputs, symbol], dim=1), state)
            symbol = say(self.out(state[0]))


class SameReceiver(lewis_hydra.Receiver):
    pass


class ScaledReceiver(lewis_hydra.Receiver):
    def read(self, message):
        return [2 * state for state in super().read(message)]


class Squashed(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, hidden, **context):
        assert all(isinstance(value, torch.Tensor) for value in context.values())
        return self.inner(hidden.tanh(), **context)


class DeepHeadReceiver(lewis_hydra.Receiver):
    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.head = Squashed(self.head)


class Blur(torch.nn.Module):
    """A noise that learns."""

    def __init__(self):
        super().__init__()
        self.share = torch.nn.Parameter(torch.tensor(0.1))

    def forward(self, message):
        return message.lerp(message.roll(1, dims=2), self.share)


class SoftChoice:
    def choose(self, log_probs):
        return log_probs.exp()


class MovingSgd(torch.optim.SGD):
    """Gives each parameter new memory at every step, as older optimizers do."""

    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.data = parameter.data - group["lr"] * parameter.grad


class DoubtingSender(lewis_hydra.Sender):
    """Changes the logits in place, and goes on from a softened copy of its second symbol."""

    def forward(self, inputs, say):
        said = []

        def softened(logits):
            logits[:, 0] += 1
            said.append(say(logits))
            return 0.5 * said[-1] if len(said) == 2 else said[-1]

        super().forward(2 * inputs, softened)


class WrappingSender(torch.nn.Module):
    def __init__(self, n_features, c_voc, c_len, **_):
        super().__init__()
        self.look = torch.nn.Linear(n_features, 6)
        self.inner = lewis_hydra.Sender(6, c_voc, c_len, hidden=9)

    def forward(self, inputs, say):
        self.inner(self.look(inputs), say)


class Zero:
    def loss(self, play):
        return 0 * mixed([play.log_probs, play.output, play.sender_state, play.entropy])

    def after_step(self, play):
        pass
