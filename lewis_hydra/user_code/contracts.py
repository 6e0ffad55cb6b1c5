"""Check that a user's classes keep the rules of docs/guide/game.md and method.md."""

import inspect
from collections.abc import Collection, Iterator
from contextlib import nullcontext, suppress
from difflib import get_close_matches

import torch
from torch import Tensor, nn

from lewis_hydra.config.parts import is_name
from lewis_hydra.errors import UserError
from lewis_hydra.game.agents.sender_receiver import Receiver, Sender
from lewis_hydra.game.channel import one_hot
from lewis_hydra.game.round import Round
from lewis_hydra.game.tasks.base import Task, Trial, View
from lewis_hydra.training.attributes import attributes_of
from lewis_hydra.training.methods import member_error, shape_of
from lewis_hydra.training.population import AgentFactory
from lewis_hydra.user_code.sources import user_errors

# What we call on the class at each key, or group of keys. Every member is optional.
MEMBERS = {
    "methods": ("setup", "loss", "cost", "after_step", "measure"),
    "estimator": ("choose", "loss", "setup", "after_step"),
    "probes": ("measure",),
}
_ROWS = 7  # of the batch that the checks play: unlike any likely size, so that swapped axes show


def check_game_and_agents(game: Round, sender: AgentFactory, receiver: AgentFactory) -> None:
    """Play a small batch with the task and with each agent, if it is a user's."""
    config = game.config
    task = game.task
    with user_errors("game.task", config.game.task) if config.game.task else nullcontext():
        trial = task.deal(some_items(task), "train")
        if config.game.task:
            _check_task(task, trial)
    for key, spec, make, check in (
        ("agent.sender", config.agent.sender, sender, _check_sender),
        ("agent.receiver", config.agent.receiver, receiver, _check_receiver),
    ):
        if spec is None:
            continue
        with user_errors(key, spec):
            if not isinstance(agent := make(), nn.Module):
                raise UserError(f"it must be a torch.nn.Module, not {type(agent).__name__}")
            check(agent.to(task.device), game, trial)
        if type(agent).forward in (Sender.forward, Receiver.forward):
            _check_spelling(key, agent, ["forward"])


def some_items(task: Task) -> Tensor:
    train = task.splits["train"]
    return train[torch.arange(_ROWS) % len(train)]


def _check_task(task: Task, trial: Trial) -> None:
    output = torch.rand(_ROWS, *task.output_shape, device=task.device, requires_grad=True)
    _check_gradient(task.cost(output, trial), "`cost` must return one for each row")
    right = task.right(output.detach(), trial)
    check_shape(right, "`right` must return true or false for each row")
    if not ((right == 0) | (right == 1)).all():
        raise UserError("`right` must return true or false: log other scores with `extras`")
    for name, values in task.extras(output.detach(), trial).items():
        if not is_name(name) or name in task.config.metrics.extra:
            raise UserError(f"`extras` needs new names of letters, digits and _, not {name!r}")
        check_shape(values, f"`extras` must give {name} for each row")


def _check_sender(sender: nn.Module, game: Round, trial: Trial) -> None:
    channel = game.config.channel
    said = list[Tensor]()

    def say(logits: Tensor) -> Tensor:
        _check_gradient(logits, "`say` takes logits [batch, c_voc]", channel.n_symbols)
        said.append(logits)
        if len(said) > channel.c_len:
            raise UserError(f"it calls `say` more than c_len={channel.c_len} times")
        return one_hot(logits.argmax(dim=1), channel.n_symbols)

    returned = sender(game.task.scene(trial), say)
    if isinstance(returned, Tensor) and returned.requires_grad and returned.dim() < 2:
        raise UserError(
            "it returns a loss, which nothing would use. Keep it in an attribute, and return "
            "that from the `loss` of a method: +methods.NAME._target_=module.Class"
        )
    if len(said) < channel.c_len:
        raise UserError(f"it calls `say` {len(said)} times, not c_len={channel.c_len}")


def _check_receiver(receiver: nn.Module, game: Round, trial: Trial) -> None:
    message = _some_messages(game)
    context = game.task.context(trial)
    output = game.task.ask(receiver, message, game.receiver_kwargs(receiver, message, context))
    _check_gradient(output, "it must return the task's output", *game.task.output_shape)


def _some_messages(game: Round) -> Tensor:
    channel = game.config.channel
    device = game.task.device
    return game.message_of(torch.randint(channel.n_symbols, (_ROWS, channel.c_len), device=device))


def check_shape(values: object, rule: str, *of_a_row: int) -> None:
    if not isinstance(values, Tensor) or values.shape != (_ROWS, *of_a_row):
        raise UserError(f"{rule}, here {[_ROWS, *of_a_row]}, but got {shape_of(values)}")


def _check_gradient(values: Tensor, rule: str, *of_a_row: int) -> None:
    check_shape(values, rule, *of_a_row)
    if not values.requires_grad:
        raise UserError(f"{rule}, but these have no gradient")


def check_noise(noise: View, game: Round) -> None:
    """Refuse a user's noise that changes a message's shape."""
    _changed_by(noise, _some_messages(game))


def check_view(view: View, game: Round) -> None:
    """Refuse a user's view that changes the inputs' shape, unless an encoder follows it."""
    inputs = game.task.inputs_of(some_items(game.task))
    seen = _changed_by(view, inputs, may_resize=game.config.agent.encoder is not None)
    if inputs.dim() > 2 and inputs.min() < 0 and seen.min() == 0 and seen.max() <= 1:
        raise UserError(
            "it cuts standardized images down to values from 0 to 1, as torchvision's colour "
            "transforms do. Give it plain pixels with game.standardize=false"
        )


def _changed_by(change: View, given: Tensor, may_resize: bool = False) -> Tensor:
    changed = change(given.clone())
    axes = 1 if may_resize else None
    if not isinstance(changed, Tensor) or changed.shape[:axes] != given.shape[:axes]:
        same = "as many rows" if may_resize else "the same shape"
        raise UserError(f"given {shape_of(given)}, it must return {same}, not {shape_of(changed)}")
    return changed


def check_members(key: str, instance: object) -> None:
    """Refuse a method, estimator or probe with a member that is misnamed or never called."""
    group = key.partition(".")[0]
    who = f"{key} ({type(instance).__name__})"
    if not (known := MEMBERS.get(group)):
        return
    if assigned := sorted(attributes_of(instance).keys() & known):
        raise UserError(f"{who}: `{assigned[0]}` must be defined in the class, and not assigned")
    absent = [name for name in known if not hasattr(instance, name)]
    _check_spelling(key, instance, absent)
    for name in _unused_members(instance):
        if name not in known and any(name in members for members in MEMBERS.values()):
            raise member_error(key, instance, name, f"is never called: only {', '.join(known)} are")
    if len(absent) == len(known):
        raise UserError(f"{who} has none of {', '.join(known)}")
    if group == "estimator" and {"choose", "loss"} <= set(absent):
        raise UserError(f"{who} needs `choose` or `loss`, or Sender cannot learn")


def _check_spelling(key: str, instance: object, absent: Collection[str]) -> None:
    for name in _unused_members(instance):
        if name not in absent and (meant := get_close_matches(name.lower(), absent, 1, 0.7)):
            raise member_error(key, instance, name, f"is never called: did you mean `{meant[0]}`?")


def _unused_members(instance: object) -> Iterator[str]:
    """Yield the public members that a class defines, and that its own source never reads."""
    source = ""
    for cls in set(type(instance).__mro__) - {object, nn.Module}:
        with suppress(OSError, TypeError):
            source += inspect.getsource(cls)
    for name in dir(type(instance)):
        if name[0] != "_" and not hasattr(nn.Module, name) and f".{name}" not in source:
            yield name


def check_trained(method: object, trained: set[Tensor]) -> None:
    """After a step, refuse a parameter that has a gradient and is not among the `trained`."""
    held = attributes_of(method)
    if any(hasattr(value, "param_groups") for value in held.values()):  # an optimizer of its own
        return
    for name, value in held.items():
        tensors = value.parameters() if isinstance(value, nn.Module) else [value]
        left_out = [p for p in tensors if isinstance(p, nn.Parameter) and p not in trained]
        if any(p.grad is not None and p.grad.any() for p in left_out):
            raise UserError(
                f"`{name}` gets a gradient, but would never be trained. To train it, make the "
                "class a torch.nn.Module, and create it in __init__ or setup. To hold it "
                "still, call requires_grad_(False) on it"
            )
