"""Which keys apply to a dialogue, in which one module of a user's stands for all the agents."""

from collections.abc import Iterable

from lewis_hydra.config.effects import keys_without_effect
from lewis_hydra.config.keys import leaves, with_values
from lewis_hydra.config.schema import DECLARED, Config
from lewis_hydra.errors import UserError

# By its name or its section, each key that cannot apply, with the reason.
_ONE_MODULE = "whose one module stands for all the agents"
_ONE_MESSAGE = "in which an input's message depends on what else is said"
_CANNOT_APPLY = {
    "agent.": _ONE_MODULE,
    "channel.": "which makes its own noise, and says a fixed number of symbols",
    "population.": _ONE_MODULE,
    "training.frozen": _ONE_MODULE,
    "optimizer.sender_lr": _ONE_MODULE,
    "optimizer.receiver_lr": _ONE_MODULE,
    "optimizer.lr_width": _ONE_MODULE,
    "estimator.trials_per_message": "whose speakers may look at the candidates",
    "parent": _ONE_MESSAGE,
    "language": _ONE_MESSAGE,
}
_APPLY = ("agent.dialogue", "channel.c_voc", "channel.c_len")
_OF_RECIPES = ("optimizer.lr_width", "estimator.trials_per_message")


def why_not_in_dialogue(name: str) -> str | None:
    """Say why a key cannot apply to a dialogue, or return None if it can."""
    if name in _APPLY or name not in DECLARED or DECLARED[name].in_id == "never":
        return None
    return next((why for start, why in _CANNOT_APPLY.items() if name.startswith(start)), None)


def without_our_agents(config: Config) -> Config:
    """Drop what a recipe says about our own agents. Planning refuses such a key if it was typed."""
    config = _with_defaults(config, _OF_RECIPES)
    of_networks = (name for name in keys_without_effect(config) if name.startswith("agent."))
    return _with_defaults(config, of_networks)


def _with_defaults(config: Config, names: Iterable[str]) -> Config:
    return with_values(config, {name: DECLARED[name].default for name in names})


def check_dialogue(config: Config) -> None:
    """Refuse any key or stage that cannot apply to a dialogue."""
    for name, key, value in leaves(config):
        if value != key.default and (why := why_not_in_dialogue(name)):
            raise UserError(f"{name} cannot be combined with agent.dialogue, {why}")
    for stage in config.training.stages or ():
        for field in filter(stage.get, ("imitate", "renew")):
            raise UserError(
                f"training.stages cannot have `{field}` with agent.dialogue, {_ONE_MODULE}"
            )
