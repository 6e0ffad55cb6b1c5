"""Take a run's first steps while it is planned, so that a mistake in a user's class shows then."""

import logging
import re
import warnings
from itertools import islice
from typing import Any

from lewis_hydra.config import Config
from lewis_hydra.config.keys import with_values
from lewis_hydra.config.parts import user_classes
from lewis_hydra.engines.hardware import Hardware
from lewis_hydra.engines.second_device import DEVICE, FAULTS, SecondDevice
from lewis_hydra.errors import UserError
from lewis_hydra.game.round import Round
from lewis_hydra.game.tasks.base import Task
from lewis_hydra.runner.assembly import RunParts, build_trainer
from lewis_hydra.store import Store
from lewis_hydra.training.methods import member_error
from lewis_hydra.training.randomness import own_random_numbers
from lewis_hydra.training.trainer import Trainer
from lewis_hydra.user_code import contracts
from lewis_hydra.user_code.dialogues import find_turns
from lewis_hydra.user_code.sources import errors_in_user_code, user_errors

log = logging.getLogger(__name__)

STEPS = 2  # of each stage: the second shows what the first has left behind


def try_training(config: Config, store: Store) -> None:
    """Try one run. A mistake is a UserError with its key, and the user's class and line if any."""
    parts = RunParts(_without_evaluations(config), store)
    specs = user_classes(config)
    with own_random_numbers(parts.task.device, config.seed):
        if config.game.shared_attributes is not None:
            _deal_every_input(parts.task)
        contracts.check_game_and_agents(Round(config, parts.task), parts.sender, parts.receiver)
        try:
            with errors_in_user_code(config):
                if specs.keys() <= {"game.task", "agent.sender", "agent.receiver"}:
                    parts.agents()  # which checks any starting weights
                else:
                    _try_steps(Trainer(parts.config, parts))
        except (TypeError, ValueError, RuntimeError) as error:  # in our call of it, or in PyTorch
            problem = f"raised {type(error).__name__}: {error}"
            raise UserError(f"the first steps with {', '.join(specs)} {problem}") from error
        if specs and config.device != "cpu":
            _try_second_device(parts.config, store)


def try_dialogue(config: Config, store: Store) -> dict[str, Any]:
    """Try a user's dialogue, and return the keys that it settles."""
    parts = RunParts(config, store)
    with (
        own_random_numbers(parts.task.device, 0),
        user_errors("agent.dialogue", config.agent.dialogue),
    ):
        turns = find_turns(parts.dialogue(), parts.task)
    # Unless the module goes by them, these keys describe what its `sender` says.
    sizes = {"c_voc": turns["symbols"]["sender"], "c_len": turns["order"].count("sender")}
    taken = parts.sizes_of_dialogue()
    return {"agent.turns": turns} | {f"channel.{k}": v for k, v in sizes.items() if k not in taken}


def _without_evaluations(config: Config) -> Config:
    """Return the config of a run whose stages go on until they are ended from outside."""
    endless = {"steps": 10**9, "training.eval_every": 10**9}
    stages = [stage | endless for stage in config.training.stages or [{"name": "play"}]]
    return with_values(config, {"training.stages": stages, "population.generations": 1})


def _deal_every_input(task: Task) -> None:
    """Deal a trial for every input, since any may have too few distractors that resemble it."""
    for split, items in task.splits.items():
        for start in range(0, len(items), 1024):
            task.deal(items[start : start + 1024], split)


def _try_steps(trainer: Trainer) -> None:
    own = trainer.user_objects
    specs = trainer.specs
    for key, method in own.items():
        if trainer.config.is_learner and key.startswith("methods.") and hasattr(method, "cost"):
            problem = "would have no effect: only Sender pays it, and a learner's Sender is frozen"
            raise member_error(key, method, "cost", problem)
    checks = {"game.view": contracts.check_view, "channel.custom": contracts.check_noise}
    for key, check in checks.items():
        if key in own:
            with user_errors(key, specs[key]):
                check(own[key], trainer.step.round)
    steps = trainer.train()
    for _ in trainer.stages:
        for _ in islice(steps, STEPS):
            trainer.check_finite()
        trainer.probe()
        trainer.progress.ending = "capped"
    trained = {slot.parameter for slot in trainer.optimizer.all_slots}
    for key, method in trainer.methods.objects.items():
        with user_errors(key, specs[key]):
            contracts.check_trained(method, trained)
    trainer.state_dict()  # which refuses state that cannot be saved


def _try_second_device(config: Config, store: Store) -> None:
    """Take a small step on a stand-in for a GPU, where a tensor that is left on the CPU shows."""
    stages = [stage for stage in config.training.stages or () if "imitate" not in stage]
    config = with_values(config, {"training.batch_size": 8, "training.stages": stages or None})
    stand_in = SecondDevice()  # type: ignore[no-untyped-call]
    try:
        with stand_in, warnings.catch_warnings(action="ignore"), errors_in_user_code(config):
            trainer = build_trainer(config, Hardware(DEVICE, "fp32", "reference"), store)
            next(trainer.train())
            trainer.probe()
    except Exception as error:
        # The same code has just run on the CPU, so any other error is the stand-in's own.
        if re.search(FAULTS, str(error)):
            advice = f"{error} It would fail so on a GPU: see docs/guide/game.md or use device=cpu"
            if config.device.startswith("cuda"):
                raise UserError(advice) from None
            log.warning("%s", advice)
