"""The stages of a run: who is renewed, who learns, from whom, and until when.

A plain run is one stage. `training.stages` lists several, and generations resolve to stages too, so
the trainer knows this one mechanism only. A *role* is `sender` or `receiver`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from types import NoneType
from typing import Any, get_args, get_type_hints

from lewis_hydra.config.agent import ROLES
from lewis_hydra.config.identity import flatten
from lewis_hydra.config.keys import keys_of, with_values
from lewis_hydra.config.schema import DECLARED, Config
from lewis_hydra.errors import UserError

PREDECESSOR = "predecessor"  # as a teacher: what each Sender said at the end of the stage before

STAGE_FIELDS = ("steps", "name", "imitate", "frozen", "renew")
STAGE_KEYS = [name for name, key in DECLARED.items() if key.in_stage]

# With these values, only its number of steps ends a stage.
_NO_OTHER_END: dict[str, Any] = {
    "training.max_epochs": None,
    "training.stop_acc": 1.0,
    "training.patience": None,
    "training.give_up_below": 0.0,
}


@dataclass(frozen=True)
class Stage:
    """A part of a run that has its own stopping rule, which is in its config."""

    name: str
    config: Config
    changes: dict[str, Any] = field(default_factory=dict)  # the keys that the user set in it
    renew: tuple[str, ...] = ()  # the roles that get new random weights
    frozen: tuple[str, ...] = ()  # the roles that do not learn
    teacher: str | None = None  # a pinned language or PREDECESSOR, to imitate and not to play
    generation: int = 1

    @property
    def is_evaluated(self) -> bool:
        """Whether it has evaluations, as all stages do but a new generation's imitation."""
        return self.teacher != PREDECESSOR

    def renewed_at(self, step_in_stage: int) -> tuple[str, ...]:
        """Return the roles that get new random weights before this step."""
        period = self.config.agent.reset_receiver_every
        if step_in_stage == 0:
            return self.renew
        return ("receiver",) if period and step_in_stage % period == 0 else ()


def stages_of(config: Config) -> list[Stage]:
    """List a run's stages in order."""
    if listed := config.training.stages:
        return [_listed_stage(config, entry, number) for number, entry in enumerate(listed, 1)]
    stages = [Stage("play", config, frozen=tuple(config.training.frozen or ()))]
    if (generations := config.population.generations) > 1:
        first, *rest = _new_generation(config)
        later = [replace(first, renew=ROLES), *rest]
        stages += [replace(each, generation=n) for n in range(2, generations + 1) for each in later]
    return stages


def _new_generation(config: Config) -> Iterator[Stage]:
    """Yield the stages of a later generation, as in Ren et al. (2020).

    New Senders imitate the old ones, new Receivers listen, and then both learn.
    """
    if steps := config.population.imitation_steps:
        yield Stage("imitate", _lasting(config, steps), frozen=("receiver",), teacher=PREDECESSOR)
    if steps := config.population.listening_steps:
        yield Stage("listen", _lasting(config, steps), frozen=("sender",))
    yield Stage("play", config)


def _listed_stage(config: Config, entry: dict[str, Any], number: int) -> Stage:
    """Make the stage that an entry of `training.stages` describes."""
    changes = {key: value for key, value in entry.items() if key not in STAGE_FIELDS}
    frozen = entry.get("frozen", config.training.frozen)
    own = with_values(config, {"training.stages": None, "training.frozen": frozen})
    if entry["steps"] is not None:
        own = _lasting(own, entry["steps"])
    receiver_plays = "imitate" not in entry and "receiver" not in (frozen or ())
    period = config.agent.reset_receiver_every if receiver_plays else None
    own = with_values(own, {"agent.reset_receiver_every": period})
    return Stage(
        name=entry.get("name", f"stage{number}"),
        config=with_values(own, changes),
        changes=changes,
        renew=tuple(entry.get("renew", ())),
        frozen=tuple(frozen or ()),
        teacher=entry.get("imitate"),
    )


def _lasting(config: Config, steps: int) -> Config:
    """Return the config of a stage that takes exactly so many steps, and has no resets."""
    keys = _NO_OTHER_END | {"training.max_steps": steps, "agent.reset_receiver_every": None}
    return with_values(config, keys)


def keys_set_by(entry: dict[str, Any]) -> list[str]:
    """List the run's keys that an entry of `training.stages` overrules."""
    keys = [key for key in entry if key in STAGE_KEYS] + ["training.frozen"] * ("frozen" in entry)
    return keys if entry["steps"] is None else [*keys, "training.max_steps", *_NO_OTHER_END]


def checked_roles(key: str, roles: object) -> list[str]:
    """Check a list of roles, and return it with Sender first and each role once."""
    if not isinstance(roles, list) or not all(role in ROLES for role in roles):
        raise UserError(f"{key} takes [sender], [receiver] or [sender,receiver], not {roles!r}")
    return [role for role in ROLES if role in roles]


def checked_stages(stages: object) -> list[dict[str, Any]]:
    """Check `training.stages` as it was typed, and return it with dotted keys."""
    if not isinstance(stages, list) or not all(isinstance(stage, dict) for stage in stages):
        raise UserError(f"training.stages takes a list like [{{steps:100}},...], not {stages!r}")
    checked = list(map(flatten, stages))
    for number, stage in enumerate(checked, 1):
        place = f"stage {number} of training.stages"
        if "steps" not in stage:
            raise UserError(f"{place} needs `steps`: a number, or null to stop as a plain run does")
        for key, value in list(stage.items()):
            if key not in (known := (*STAGE_FIELDS, *STAGE_KEYS)):
                near = get_close_matches(key, known, n=1, cutoff=0.8)
                advice = f"did you mean {near[0]}?" if near else f"it takes {', '.join(known)}"
                raise UserError(f"{place} cannot set {key}: {advice}")
            if key in ("frozen", "renew"):
                stage[key] = checked_roles(f"{place}: {key}", value)
            elif value is None and key in ("name", "imitate"):
                del stage[key]
            elif not _fits(key, value):
                raise UserError(f"{place}: {key} cannot be {value!r}")
        if stage["steps"] is not None and stage["steps"] < 1:
            raise UserError(f"{place}: steps must be at least 1, not {stage['steps']}")
    return checked


def _fits(key: str, value: object) -> bool:
    """Return whether a value in a stage has a type that its field or key takes."""
    kinds: tuple[type, ...] = (int, NoneType) if key == "steps" else (str,)
    if key in STAGE_KEYS:
        section, name = key.split(".")
        annotation = get_type_hints(keys_of(Config)[section].section)[name]
        kinds = get_args(annotation) or (annotation,)
    return type(value) in kinds or (type(value) is int and float in kinds)
