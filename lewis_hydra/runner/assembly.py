"""Put together the parts that a config names: task, agents, engine, and the user's own."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from inspect import signature
from types import ModuleType
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.config.agent import ROLES, Network
from lewis_hydra.config.parts import Spec, user_classes
from lewis_hydra.engines.hardware import Hardware
from lewis_hydra.engines.reference import ReferenceEngine
from lewis_hydra.engines.table import load_engine
from lewis_hydra.errors import UserError
from lewis_hydra.game.agents.sender_receiver import (
    FrozenSender,
    Receiver,
    Sender,
)
from lewis_hydra.game.agents.sets import SetEncoder
from lewis_hydra.game.objects import make_objects
from lewis_hydra.game.round import Round
from lewis_hydra.game.tasks.base import Task
from lewis_hydra.metrics.language import PAD
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.files import Json
from lewis_hydra.store.formats import Arrays, Checkpoint, checksums, decode_arrays
from lewis_hydra.store.languages import file_name, parse
from lewis_hydra.store.objects import load_arrays
from lewis_hydra.training.checkpoints import load_agents
from lewis_hydra.training.dialogues import DialogueAgents
from lewis_hydra.training.evaluation import Evaluator, at_rest, rows_at_once
from lewis_hydra.training.methods import name_of, shape_of
from lewis_hydra.training.population import Population
from lewis_hydra.training.randomness import generators_restored, own_random_numbers
from lewis_hydra.training.step import Engine
from lewis_hydra.training.trainer import LANGUAGE, Trainer
from lewis_hydra.user_code import debugging, imports, opened, sources
from lewis_hydra.user_code.contracts import check_game_and_agents, check_members
from lewis_hydra.user_code.dialogues import call_once
from lewis_hydra.user_code.games import import_seeded, make_rules
from lewis_hydra.user_code.given import load_given

METHODS = "methods.safetensors"  # a finished run's file with the state of its methods
_ON_THE_CPU = Hardware(torch.device("cpu"), "fp32", "reference")


def build_trainer(
    config: Config, hardware: Hardware, store: Store, checkpoint: Checkpoint | None = None
) -> Trainer:
    """Make a run's trainer. Raise UnfitCheckpointError if the checkpoint is not of this run."""
    parts = RunParts(config, store, hardware)
    tensors = _tensors(checkpoint[0]) if checkpoint else {}
    parts.learnt_language = tensors.get(LANGUAGE)
    if user_classes(config) and not debugging.original_folders:
        with debugging.checking():
            check_game_and_agents(Round(config, parts.task), parts.sender, parts.receiver)
    trainer = Trainer(config, parts)
    if checkpoint:
        trainer.load_state_dict(tensors, checkpoint[1]["progress"])
    return trainer


def restore_agents(
    folder: RunFolder, store: Store, snapshot: Arrays | None = None
) -> tuple[Task, Population]:
    """Rebuild a finished run's task and agents on the CPU, as they ended or from a snapshot."""
    with _parts_of_finished(folder, store) as parts:
        agents = parts.new_agents()
    load_agents(agents, _tensors(snapshot or folder.agents()))
    return parts.task, agents.eval()


def restore_methods(folder: RunFolder, store: Store) -> dict[str, Any]:
    """Rebuild a finished run's methods on the CPU, as they ended, by their names."""
    # Only what has changed was saved, so they must begin as they did.
    with _parts_of_finished(folder, store) as parts:
        trainer = Trainer(replace(parts.config, probes=None), parts)
    methods = trainer.methods.objects
    if methods and METHODS not in checksums(folder.final_result()):
        raise UserError(
            f"run {folder.run_id} was stored without its methods: train it again with redo=true"
        )
    if methods:
        load_agents(trainer.agents, _tensors(folder.agents()))
        saved = decode_arrays(folder.read(METHODS)) or {}
        trainer.user_states.load(_tensors(saved), trainer.device)
    for module in (trainer.agents, *trainer.methods.modules):
        module.eval()
    return {name_of(key): method for key, method in methods.items()}


@contextmanager
def _parts_of_finished(folder: RunFolder, store: Store) -> Iterator["RunParts"]:
    config = folder.config()
    with generators_restored(), opened.as_planned(opened.pinned_files(config, store)):
        parts = RunParts(config, store)
        if config.parent is not None:  # its own files hold the language that it learnt
            parts.learnt_language = _language_of(folder, parts.task)
        yield parts


def replayed_guesses(store: Store, folder: RunFolder) -> Json:
    """Compute Receiver's guesses for a run that did not store them. This runs the user's code."""
    task, agents = restore_agents(folder, store)
    piece = rows_at_once(task.config, task)
    engine = ReferenceEngine(task.config, task, "fp32", piece)
    return Evaluator(engine.round, agents, engine, piece).guesses()


class RunParts:
    """Makes the parts of one run for its trainer, from its config and the files in the store."""

    def __init__(self, config: Config, store: Store, hardware: Hardware = _ON_THE_CPU) -> None:
        self.config = config
        self.store = store
        self.hardware = hardware
        self._classes: dict[str, Any] = {}  # by key
        self._files: dict[ModuleType, str] = {}
        imports.forget_modules()  # whose variables an earlier run may have changed
        self.task = self._task()
        if config.game.task:
            self._note_files(config.game.task)
        self.learnt_language: Tensor | None = None  # a learner's, if it is known without its parent

    def _task(self) -> Task:
        config = self.config
        game = self.config.game
        device = self.hardware.device
        objects = make_objects(game, load_arrays(game, self.store))
        make: Callable[..., Task] = game.task_kind.load()
        if game.task is None:
            return make(config, objects, device)
        with sources.user_errors("game.task", game.task):
            return make(config, objects, device, make_rules(game, self.store)[0])

    def engine(self, config: Config, rows: int) -> Engine:
        make = load_engine(self.hardware.path)
        engine: Engine = make(config, self.task, self.hardware.precision, rows)
        return engine

    def new_agents(self) -> Population:
        if self.config.agent.dialogue:
            return DialogueAgents(self.dialogue())
        return Population(self.config, self.sender, self.receiver)

    def agents(self) -> Population:
        """Make the agents, with any weights that they start from."""
        agents = self.new_agents()
        for role in ROLES:
            if name := getattr(self.config.agent, f"{role}_from"):
                _start_from(agents.in_roles([role]), _tensors(load_given(name, self.store)), role)
        return agents

    def sender(self) -> nn.Module:
        config = self.config
        game = self.config.game
        agent = self.config.agent
        if config.is_learner:
            return FrozenSender(self._language_to_learn(), config.channel.n_symbols)

        def keywords() -> dict[str, Any]:
            encoder, width = self._encoder()
            # PyTorch's own scale takes every input to be active, but few of a one-hot's are.
            active = self._active_inputs(encoder) if game.inputs_are_one_hot else width
            if game.sender_sees_set:
                target_is_first = game.task_kind.has_candidates
                encoder = SetEncoder(encoder, width, agent.of_sender.hidden, target_is_first)
                width = encoder.width
                active = 1 + active * target_is_first
            own = {"n_features": width, "embedding": agent.sender_embedding, "encoder": encoder}
            input_std = agent.input_gain and agent.input_gain / active**0.5
            return self._network(agent.of_sender) | own | {"input_std": input_std}

        return self._own_agent("sender", Sender, keywords) if agent.sender else Sender(**keywords())

    def receiver(self) -> nn.Module:
        config = self.config
        agent = self.config.agent
        task = self.task

        def keywords() -> dict[str, Any]:
            own = {"outputs": task.output_shape, "embedding": agent.receiver_embedding}
            head = partial(task.head, make_encoder=self._encoder)
            more = {"variable": config.channel.variable, "head": head}
            return self._network(agent.of_receiver) | own | more

        if agent.receiver:
            return self._own_agent("receiver", Receiver, keywords)
        cell = agent.of_receiver.kind
        make = Receiver if cell.is_sequential else cell.load()
        return make(**keywords())

    def dialogue(self) -> nn.Module:
        make = self._load("agent.dialogue")
        module = make(**self.sizes_of_dialogue())
        if not isinstance(module, nn.Module):
            raise UserError(f"it must be a torch.nn.Module, not {type(module).__name__}")
        if any(map(nn.parameter.is_lazy, module.parameters())):
            call_once(module.to(self.task.device), self.task)
        return module

    def sizes_of_dialogue(self) -> dict[str, Any]:
        make = self._load("agent.dialogue")
        return sources.asked_for(make, self._sizes(), self._sizes_on_request())

    def _network(self, network: Network) -> dict[str, Any]:
        """Return the keywords that our Sender and our Receiver have in common."""
        agent = self.config.agent
        channel = self.config.channel
        sizes = {"c_voc": channel.n_symbols, "c_len": channel.c_len}
        memory = {"memory_bias": agent.memory_bias, "memory_spread": agent.memory_spread}
        return network._asdict() | sizes | memory | {"heads": agent.heads}

    def _own_agent(
        self, role: str, ours: type[nn.Module], keywords: Callable[[], dict[str, Any]]
    ) -> nn.Module:
        """Make a user's agent. A subclass of ours gets our keywords too, but its config's win."""
        make = self._load(f"agent.{role}")
        if not (isinstance(make.func, type) and issubclass(make.func, ours)):
            sizes = sources.asked_for(make, self._sizes(), self._sizes_on_request())
            return cast(nn.Module, make(**sizes))
        named = signature(make.func).parameters
        given = keywords()
        if not sources.takes_any_keyword(make) and (lacking := sorted(given.keys() - named.keys())):
            raise UserError(
                f"a subclass of our {role.title()} gets the run's {', '.join(lacking)} too: let "
                "its __init__ take **keywords, and pass them on"
            )
        sizes = {name: size for name, size in self._sizes().items() if name in named}
        return cast(nn.Module, make(**sizes | given | make.keywords))

    def _load(self, key: str) -> Any:
        """Import the user's class at this key, and bind the keywords of its config."""
        if key not in self._classes:
            spec = user_classes(self.config)[key]
            import_seeded(spec, self.store, self.hardware.device)
            self._classes[key] = sources.load(spec, self.store)
            self._note_files(spec)
        return self._classes[key]

    def _note_files(self, spec: Spec) -> None:
        """Record the modules that have just been imported from a class's stored source."""
        source = spec["_source_"]
        for path in sorted((self.store.code / source).rglob("*.py")):
            parts = path.relative_to(self.store.code / source).with_suffix("").parts
            name = ".".join(parts).removesuffix(".__init__")
            if name in sys.modules:
                self._files.setdefault(sys.modules[name], f"file.{source}.{name}")

    def user_files(self) -> dict[str, ModuleType]:
        return {name: module for module, name in self._files.items()}

    def _encoder(self) -> tuple[nn.Module | None, int]:
        """Make a new instance of the user's encoder, if any, and give the width of its output."""
        if (spec := self.config.agent.encoder) is None:
            return None, self.config.game.n_features
        with sources.user_errors("agent.encoder", spec):
            encoder = self._load("agent.encoder")()
            if not isinstance(encoder, nn.Module):
                raise UserError(f"it must be a torch.nn.Module, not {type(encoder).__name__}")
            output = self._encode_an_input(encoder)
            if not isinstance(output, Tensor) or output.dim() != 2 or len(output) != 2:
                raise UserError(f"it must return [batch, n], here [2, n], not {shape_of(output)}")
        return encoder, output.shape[1]

    def _encode_an_input(self, encoder: nn.Module) -> Any:
        """Pass a training input through an encoder, twice in one batch."""
        with at_rest(encoder):
            return encoder(self.task.inputs_of(self.task.splits["train"][[0, 0]]).cpu())

    def _active_inputs(self, encoder: nn.Module | None) -> int:
        """Count the numbers other than 0 that Sender's first layer gets for a one-hot input."""
        if encoder is None:
            return len(self.config.game.input_sizes)
        with own_random_numbers(self.hardware.device, 0):
            return max(1, int(self._encode_an_input(encoder)[0].count_nonzero()))

    def _sizes(self) -> dict[str, Any]:
        game = self.config.game
        channel = self.config.channel
        values = game.input_sizes or [game.n_features]
        sizes = {"i_att": len(values), "i_val": max(values)}
        return sizes | {"c_voc": channel.n_symbols, "c_len": channel.c_len}

    def _sizes_on_request(self) -> dict[str, Any]:
        return {"n_features": self.config.game.n_features, "outputs": self.task.output_shape}

    def user_object(self, key: str, *arguments: Any, **keywords: Any) -> Any:
        """Make a new instance of the user's class at this key, with the sizes that it asks for."""
        with sources.user_errors(key, user_classes(self.config)[key]):
            make = self._load(key)
            sizes = sources.asked_for(make, {}, self._sizes() | self._sizes_on_request())
            instance = make(*arguments, **keywords, **sizes)
        check_members(key, instance)
        return instance.to(self.task.device) if isinstance(instance, nn.Module) else instance

    def given_language(self, name: str) -> Tensor:
        return torch.tensor(load_given(name, self.store)["symbols"])

    def _language_to_learn(self) -> Tensor:
        if self.config.language is not None:
            return self.given_language(self.config.language)
        if self.learnt_language is None:
            return _language_of(self.store.find(str(self.config.parent)), self.task)
        return self.learnt_language


def _tensors(arrays: Arrays) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def _start_from(agents: list[nn.Module], weights: dict[str, Tensor], role: str) -> None:
    """Give each agent the weights of the one in its place, or of the only one that there is."""
    key = f"agent.{role}_from"
    names = [name.partition(".") for name in weights]
    count = len({owner for owner, _, _ in names})
    if count not in (1, len(agents)):
        raise UserError(f"{key} has {count} {role}s, and this run {len(agents)}")
    for place, agent in enumerate(agents):
        source = role + (str(place + 1) if place and count > 1 else "")
        theirs = {name: weights[f"{owner}.{name}"] for owner, _, name in names if owner == source}
        ours = agent.state_dict()
        for name in ours | theirs:
            given, wanted = (shape_of(s[name]) if name in s else "absent" for s in (theirs, ours))
            if given != wanted:
                raise UserError(
                    f"{key} does not fit: its {name} is {given}, and this run's is {wanted}. "
                    "The two need the same agent, inputs and vocabulary"
                )
        agent.load_state_dict(theirs)


def _language_of(folder: RunFolder, task: Task) -> Tensor:
    """Read the symbols of a run's first Sender, [inputs, c_len]. An input in no split has PAD."""
    channel = task.config.channel
    table = np.full((len(task.inputs), channel.c_len), PAD)
    for split, items in task.objects.splits.items():
        if len(items):
            said = parse(folder.read(file_name(split)), channel.c_len)[0].messages
            table[np.sort(items)] = np.where(said == PAD, channel.c_voc, said)
    return torch.from_numpy(table)
