"""Try a user's agent on a small batch, so that a breach of its contract shows before training."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.errors import UserError
from lewis_hydra.game.agents import one_hot

_ROWS = 7  # unlike any likely size, so that swapped axes show


def check_sender(make: Callable[[], nn.Module], config: Config) -> None:
    game, channel = config.game, config.channel
    said: list[Tensor] = []

    def say(logits: Tensor) -> Tensor:
        _check_logits(logits, "`say` takes logits [batch, c_voc]", (_ROWS, channel.c_voc))
        said.append(logits)
        if len(said) > channel.c_len:
            raise UserError(f"it calls `say` more than c_len={channel.c_len} times")
        return one_hot(logits.argmax(dim=1), channel.c_voc)

    with _blaming("agent.sender", config.agent.sender):
        inputs = one_hot(torch.randint(game.i_val, (_ROWS, game.i_att)), game.i_val).flatten(1)
        _module(make)(inputs, say)
        if len(said) < channel.c_len:
            raise UserError(f"it calls `say` {len(said)} times, not c_len={channel.c_len}")


def check_receiver(make: Callable[[], nn.Module], config: Config) -> None:
    game, channel = config.game, config.channel
    with _blaming("agent.receiver", config.agent.receiver):
        message = one_hot(torch.randint(channel.c_voc, (_ROWS, channel.c_len)), channel.c_voc)
        rule = "it must return logits [batch, i_att, i_val]"
        _check_logits(_module(make)(message), rule, (_ROWS, game.i_att, game.i_val))


def _module(make: Callable[[], nn.Module]) -> nn.Module:
    agent = make()
    if not isinstance(agent, nn.Module):
        raise UserError(f"it must be a torch.nn.Module, not {type(agent).__name__}")
    return agent


def _check_logits(logits: object, rule: str, shape: tuple[int, ...]) -> None:
    if not isinstance(logits, Tensor) or logits.shape != shape:
        got = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise UserError(f"{rule}, here {list(shape)}, but got {got}")
    if not logits.requires_grad:
        raise UserError(f"{rule}, but these have no gradient")


@contextmanager
def _blaming(key: str, spec: dict[str, object]) -> Iterator[None]:
    who = f"{key} ({spec['_target_']})"
    try:
        yield
    except UserError as error:
        raise UserError(f"{who} breaks its contract: {error}") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if str(spec["_source_"]) in frame.filename]
        where = f" at line {own[-1].lineno} ({own[-1].line})" if own else ""
        raise UserError(f"{who} raised {type(error).__name__}{where}: {error}") from error
