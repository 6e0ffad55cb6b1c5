"""The training loop, stage by stage, and everything that it must remember to be resumed."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from types import ModuleType
from typing import Any, Protocol

import torch
from torch import Tensor

from lewis_hydra.config import Config
from lewis_hydra.config.parts import user_classes
from lewis_hydra.config.stages import PREDECESSOR, Stage, stages_of
from lewis_hydra.config.training import CONVERGED_ABOVE
from lewis_hydra.errors import UserError
from lewis_hydra.game.agents.sender_receiver import FrozenSender
from lewis_hydra.game.dialogue import make_round
from lewis_hydra.game.tasks.base import Task, Trial
from lewis_hydra.metrics.registry import EXTRA
from lewis_hydra.training import probes
from lewis_hydra.training.attributes import from_bytes, to_bytes
from lewis_hydra.training.batches import Batches
from lewis_hydra.training.checkpoints import UnfitCheckpointError, UserStates, read_progress
from lewis_hydra.training.dialogues import DialogueEvaluator
from lewis_hydra.training.estimators import make_estimator
from lewis_hydra.training.evaluation import Evaluator, rows_at_once
from lewis_hydra.training.methods import Methods
from lewis_hydra.training.optimizers import CustomOptimizer, Optimizer
from lewis_hydra.training.population import Population
from lewis_hydra.training.randomness import own_random_numbers, seed_python_and_numpy
from lewis_hydra.training.step import Engine, Step
from lewis_hydra.training.stopping import Progress

Evaluation = dict[str, Any]  # a row of the history
LANGUAGE = "trainer.language"  # a learner's checkpoint holds it, and so resumes without its parent
_LOSS_PARTS = "trainer.loss_parts"


class Parts(Protocol):
    """Makes what a run's config names. `runner/assembly.py` does so, from the store."""

    task: Task

    def agents(self) -> Population:
        """Make the agents, with their first weights."""

    def engine(self, config: Config, rows: int) -> Engine:
        """Make the engine, for calls that bring up to so many rows."""

    def user_object(self, key: str, *arguments: Any, **keywords: Any) -> Any:
        """Make a new instance of the user's class at this key."""

    def user_files(self) -> dict[str, ModuleType]:
        """Return the modules that the user's objects have come from, by lasting names."""

    def given_language(self, name: str) -> Tensor:
        """Load the symbols of a pinned language file, [inputs, c_len]."""


class Trainer:
    """Trains the agents of one run, step by step, and can be saved after any step.

    It seeds the global generators and draws from PyTorch's, as a user's dropout would.
    """

    def __init__(self, config: Config, parts: Parts) -> None:
        self.config = config
        self.parts = parts
        self.task = parts.task
        self.device = self.task.device
        self.stages = stages_of(config)
        self.progress = Progress()
        self.specs = user_classes(config)
        torch.manual_seed(config.seed)
        self._seed_for_user_code()
        self.agents = parts.agents().to(self.device)
        self.methods = Methods(self._make("methods.", "estimator.", "channel."), self.device)
        with own_random_numbers(self.device, config.seed):  # a probe must change nothing
            # All the user's objects that live as long as the run, by key.
            self.user_objects = {**self.methods.objects, **self._make("probes.", "game.view")}
        self.measured_by: dict[str, str] = {}  # the key of the probe behind each `metric_KEY`
        self.optimizer = self._make_optimizer()
        self._set_up_methods()
        # The loss, the cost and the entropy, summed since the last evaluation.
        self.totals = torch.zeros(3, dtype=torch.float64, device=self.device)
        # What each Sender of the last generation said: [senders, inputs, c_len].
        teachers = config.population.senders if config.population.generations > 1 else 0
        shape = (teachers, len(self.task.inputs), config.channel.c_len)
        self.lessons = torch.zeros(shape, dtype=torch.int64, device=self.device)
        self._changes: dict[str, Any] | None = None  # the stage's keys that the parts follow now
        self._enter_stage()
        holders = self.user_objects | self.optimizer.user_objects | self.task.user_objects
        self.user_states = UserStates(holders, self.specs, self.agents, parts.user_files())

    @property
    def stage(self) -> Stage:
        return self.stages[self.progress.stage]

    @property
    def stop_reason(self) -> str | None:
        """Why the run has ended, if it has: as its last stage did."""
        return self.progress.ending if self.stage is self.stages[-1] else None

    def train(self) -> Iterator[Evaluation | None]:
        """Train until the last stage ends.

        After each step it yields the evaluation, or None if there was none. The state can be saved
        then.
        """
        progress = self.progress
        while self.stop_reason is None:
            if progress.ending:
                self._begin_next_stage()
            self._take_step()
            progress.step += 1
            if self.stage.is_evaluated:
                yield self._evaluate() if progress.evaluation_due(self.stage.config) else None
            else:
                over = progress.step_in_stage >= self.stage.config.step_budget
                progress.ending = "capped" if over else None
                yield None

    def _take_step(self) -> None:
        stage = self.stage
        progress = self.progress
        step = progress.step
        step_in_stage = progress.step_in_stage
        self._seed_for_user_code(step + 1)
        renewed = self.agents.in_roles(stage.renewed_at(step_in_stage))
        for agent in renewed:
            self.agents.renew(agent)
            self.optimizer.forget(agent)
        self.optimizer.schedule(step_in_stage if stage.is_evaluated else 0, progress.cold)
        converged = progress.converged_at is not None
        if stage.teacher:
            self.step.imitate(self.agents, self.teachers, self.batches.draw(step, converged))
            return
        just_taught = step and not step_in_stage and self.stages[progress.stage - 1].teacher
        if renewed or just_taught:
            self._set_up_methods()
        self.estimator.schedule(step_in_stage, progress.phase)
        self.step.number = step
        self.learn(self.agents.turn(step), self.batches.draw(step, converged, progress.cold))

    def _evaluate(self) -> Evaluation:
        """Evaluate the agents, let the stopping rules see that, and give the history's row."""
        config = self.stage.config
        progress = self.progress
        steps = progress.step - progress.evaluated_at
        loss, cost, entropy = (self.totals / steps).tolist()
        self.totals.zero_()
        self.check_finite(loss)
        row: Evaluation = {"step": progress.step, "loss": loss, "cost": cost, "entropy": entropy}
        means = self.methods.take_means(steps)
        row |= dict.fromkeys(means) if self.stage.teacher else means  # no method acts in imitation
        scores, wrong = self.evaluator.evaluate(progress.step)
        row |= scores | self._where()

        accuracy = row["train_acc"]
        bar = config.training.stop_acc
        bar = bar if progress.converged_at is not None else min(bar, CONVERGED_ABOVE)
        if self.evaluator.by_chance and accuracy > bar:  # perhaps by luck
            accuracy, wrong = self.evaluator.confirm(progress.step, bar)
        self.batches.note_errors(wrong)
        length = row.get("mean_length_weighted") or row.get("mean_length") or 0.0
        progress.record(config, accuracy, cost, length)
        unconfirmed = row["train_acc"] > CONVERGED_ABOVE and progress.converged_at is None
        if (
            unconfirmed
            and not progress.passed_at
            and self.evaluator.reported_accuracy() > CONVERGED_ABOVE
        ):
            progress.passed_at = progress.step_in_stage
        if progress.ending:
            row |= self.evaluator.report()
        return row | self.probe(row)

    def check_finite(self, loss: float = 0.0) -> None:
        """Fail a run whose weights or loss have turned NaN, so that they are never saved."""
        if math.isfinite(loss) and self.optimizer.all_finite():
            return
        in_training = [key for key in self.specs if not key.startswith(("probes.", "metrics."))]
        advice = "try a lower optimizer.lr"
        if in_training:
            advice = (
                f"look in {', '.join(in_training)} for a value or a gradient that is undefined, "
                f"such as that of sqrt(0), or else {advice}"
            )
        raise UserError(
            f"the loss or the weights turned NaN by step {self.progress.step}: {advice}"
        )

    def probe(self, columns: Iterable[str] = ()) -> dict[str, float]:
        """Let the user's probes, and any method with a `measure`, measure the first pair."""
        measuring = {k: each for k, each in self.user_objects.items() if hasattr(each, "measure")}
        game = make_round(self.stage.config, self.task)
        pair = self.agents.pairs[0]
        taken = [*columns, *(EXTRA + name for name in self.config.metrics.extra)]
        step = self.progress.step
        with self.user_states.measuring():
            measured = probes.measure(measuring, game, pair, step, self.stage.name, taken)
        self.measured_by |= {column: key for column, (key, _) in measured.items()}
        return {column: value for column, (_, value) in measured.items()}

    def _where(self) -> Evaluation:
        """Return the history's `generation`, `stage` and `phase`, as far as the run has them."""
        config = self.config
        place = dict[str, Any]()
        if config.population.generations > 1:
            place["generation"] = self.stage.generation
        if config.population.generations > 1 or config.training.stages:
            place["stage"] = self.stage.name
        if self.stage.config.training.phase_patience is not None:
            place["phase"] = "cold" if self.progress.cold else "hot"
        return place

    def _begin_next_stage(self) -> None:
        self.progress.begin_next_stage()
        if self.stage.teacher == PREDECESSOR:
            train = self.task.splits["train"]
            for lesson, sender in zip(self.lessons, self.agents.senders, strict=True):
                lesson[train] = self.evaluator.speak(sender, Trial.of(train))
        for tensor in (*self.estimator.state.values(), self.batches.wrong_so_far, self.totals):
            tensor.zero_()
        self._enter_stage()

    def _enter_stage(self) -> None:
        """Begin or resume the current stage. The agents and the optimizer's state stay."""
        stage = self.stage
        self.agents.freeze(stage.frozen)
        self.teachers = self.lessons
        if stage.teacher not in (None, PREDECESSOR):
            given = self.parts.given_language(stage.teacher).to(self.device)
            self.teachers = given.expand(len(self.agents.senders), -1, -1)
        if stage.changes != self._changes:
            self._changes = stage.changes
            self._configure(stage.config)
        self.step.stage = stage.name

    def _configure(self, config: Config) -> None:
        """Make the parts that depend on the keys which a stage may set."""
        task = self.task
        own = self.user_objects
        self.optimizer.configure(config, self.agents)
        self.estimator = make_estimator(config, self.device, own.get("estimator.custom"))
        self.batches = Batches(config, task)
        piece = max(self.batches.max_rows, rows_at_once(config, task))
        self.engine = self.parts.engine(config, piece)
        game = make_round(config, task, own.get("channel.custom"), own.get("game.view"))
        evaluator = DialogueEvaluator if config.agent.dialogue else Evaluator
        self.evaluator = evaluator(game, self.agents, self.engine, piece)
        bf16 = self.engine.precision == "bf16"
        self.step = Step(game, self.estimator, self.optimizer, self.methods, self.totals, bf16)
        changed = [*self._tensors().values(), *(slot.grad for slot in self.optimizer.all_slots)]
        self.learn = self.engine.prepare(self.step, self.batches.max_rows, changed)

    def _make(self, *prefixes: str) -> dict[str, Any]:
        """Make an instance of each of the user's classes whose key has one of these prefixes."""
        return {key: self.parts.user_object(key) for key in self.specs if key.startswith(prefixes)}

    def _seed_for_user_code(self, step: int = 0) -> None:
        if self.specs:
            seed_python_and_numpy(self.config.seed, step)

    def _make_optimizer(self) -> Optimizer:
        config = self.config
        agents = self.agents.values()
        if config.optimizer.custom:
            make = partial(self.parts.user_object, "optimizer.custom")
            return CustomOptimizer(config.optimizer, agents, make)
        rule: type[Optimizer] = config.optimizer.kind.load()
        return rule(config.optimizer, agents, join=config.agent.encoder is None)

    def _set_up_methods(self) -> None:
        self.methods.setup(self.agents.pairs)
        for module in self.methods.modules:
            self.optimizer.add(module)

    def _tensors(self) -> dict[str, Tensor]:
        """Return our own tensors that change in training, by their names in a checkpoint."""
        own = {"totals": self.totals, "wrong_so_far": self.batches.wrong_so_far}
        only_if_used = {"lessons": self.lessons, "method_totals": self.methods.totals}
        parts = {
            "agents": self.agents.state_dict(),
            "optimizer": self.optimizer.state,
            "estimator": self.estimator.state,
            "trainer": own | {name: tensor for name, tensor in only_if_used.items() if len(tensor)},
        }
        return {f"{part}.{name}": t for part, state in parts.items() for name, t in state.items()}

    def agents_state(self) -> dict[str, Tensor]:
        """Return the agents' weights, and any attributes that a user's code has changed."""
        return self.agents.state_dict() | self.user_states.save_agents()

    def state_dict(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return what a checkpoint holds: the tensors, and the progress."""
        self.check_finite(self.totals.sum().item())
        tensors = self._tensors() | self.user_states.save() | {"random.cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            tensors["random.cuda"] = torch.cuda.get_rng_state(self.device)
        if isinstance(sender := self.agents.senders[0], FrozenSender):
            tensors[LANGUAGE] = sender.messages
        if self.methods.part_totals:
            tensors[_LOSS_PARTS] = to_bytes(self.methods.part_totals)
        return tensors, asdict(self.progress)

    def load_state_dict(self, tensors: dict[str, Tensor], progress: dict[str, Any]) -> None:
        """Go on from a checkpoint. Raise UnfitCheckpointError if it is not of this run."""
        self.progress = read_progress(progress, self.stages)
        self._enter_stage()
        own = self._tensors()
        for name, tensor in (own | {"random.cpu": torch.get_rng_state()}).items():
            if name not in tensors or tensors[name].shape != tensor.shape:
                raise UnfitCheckpointError(f"it has no {name} of shape {list(tensor.shape)}")
        if not all(tensors[name].isfinite().all() for name in own if name.startswith("optimizer.")):
            raise UnfitCheckpointError("its training had turned NaN")
        self.user_states.load(tensors, self.device)
        if _LOSS_PARTS in tensors:
            self.methods.part_totals = from_bytes(tensors[_LOSS_PARTS], self.device)
        for name, tensor in own.items():
            tensor.copy_(tensors[name])
        torch.set_rng_state(tensors["random.cpu"])
        if self.device.type == "cuda" and "random.cuda" in tensors:
            torch.cuda.set_rng_state(tensors["random.cuda"], self.device)
