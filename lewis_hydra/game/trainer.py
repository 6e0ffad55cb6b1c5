"""The training loop, and everything that it must remember to be resumed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Protocol, cast

import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.errors import UserError
from lewis_hydra.game.agents import Receiver, Sender
from lewis_hydra.game.batches import Batch, Batches
from lewis_hydra.game.estimators import Estimator, Outcome, make_estimator
from lewis_hydra.game.hardware import Hardware, tensor_float_32
from lewis_hydra.game.inputs import split_inputs
from lewis_hydra.game.optimizer import Optimizer
from lewis_hydra.game.reference import ReferenceGame
from lewis_hydra.game.static import StaticStep
from lewis_hydra.game.stopping import Progress

AgentFactory = Callable[[], nn.Module]


class Game(Protocol):
    def backward(self, batch: Batch, estimator: Estimator) -> tuple[Tensor, Outcome]: ...
    def speak(self, inputs: Tensor) -> Tensor: ...
    def listen(self, messages: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Evaluation:
    step: int
    loss: float  # these three are means over the steps since the last evaluation
    cost: float
    entropy: float
    train_acc: float
    test_acc: float


class Trainer:
    """Draws from PyTorch's global generators, as a user's dropout would, and seeds them."""

    def __init__(
        self,
        config: Config,
        hardware: Hardware,
        make_sender: AgentFactory,
        make_receiver: AgentFactory,
    ) -> None:
        self.config, self.hardware, self.make_receiver = config, hardware, make_receiver
        self.device = device = hardware.device
        self.split = split_inputs(config.game)
        self.train_inputs = torch.from_numpy(self.split.train).to(device)
        self.test_inputs = torch.from_numpy(self.split.test).to(device)

        torch.manual_seed(config.seed)
        self.agents = nn.ModuleDict({"sender": make_sender(), "receiver": make_receiver()})
        self.agents.to(device)
        self.estimator = make_estimator(config, device)
        self.optimizer = Optimizer(config.optimizer, self.agents.parameters())
        self.batches = Batches(config, self.train_inputs)
        # Evaluation goes in pieces about the size of a batch, which is known to fit in memory.
        self.piece = max(self.batches.max_rows, 8192 if device.type == "cuda" else 1024)
        self.game = self._make_game()
        self.progress = Progress()
        self.totals = torch.zeros(3, dtype=torch.float64, device=device)  # loss, cost, entropy

        self.learn: Callable[[Batch], None] = self._learn
        if hardware.path == "static":
            changed = [*self._tensors().values(), *self.optimizer.grads]
            self.learn = StaticStep(self._learn, self.batches.max_rows, changed)

    def _make_game(self) -> Game:
        sender, receiver = self.agents["sender"], self.agents["receiver"]
        bf16 = self.hardware.precision == "bf16"
        if self.hardware.path != "shared":
            return ReferenceGame(self.config, sender, receiver, bf16=bf16)
        from lewis_hydra.game.shared.game import SharedPrefixGame  # only this path needs Numba

        agents = cast(Sender, sender), cast(Receiver, receiver)
        return SharedPrefixGame(self.config, *agents, self.piece, bf16=bf16)

    def train(self) -> Iterator[Evaluation | None]:
        """Train until a stopping rule holds. Yields after each step, when state can be saved."""
        config, progress = self.config, self.progress
        reset_every = config.agent.reset_receiver_every
        while progress.stop_reason is None:
            if reset_every and progress.step and progress.step % reset_every == 0:
                self._reset_receiver()
            self.estimator.schedule(progress.step)
            self.optimizer.schedule(progress.step)
            self.learn(self.batches.draw(progress.step))
            progress.step += 1
            yield self._evaluate() if progress.evaluation_due(config) else None

    def _learn(self, batch: Batch) -> None:
        """One update. Nothing here waits for the device."""
        with tensor_float_32(self.hardware.precision == "tf32"):
            loss, outcome = self.game.backward(batch, self.estimator)
        self.optimizer.step()
        cost, entropy = batch.weight @ outcome.cost, batch.weight @ outcome.entropy
        self.estimator.observe(cost)
        self.totals += torch.stack([loss, cost, entropy])

    def _evaluate(self) -> Evaluation:
        progress = self.progress
        loss, cost, entropy = (self.totals / (progress.step - progress.evaluated_at)).tolist()
        self.totals.zero_()
        if not (math.isfinite(loss) and all(p.isfinite().all() for p in self.agents.parameters())):
            raise UserError(
                f"the loss turned NaN by step {progress.step}; try a lower optimizer.lr"
            )
        right = self._right(self.train_inputs)
        self.batches.note_errors(~right)
        train_acc = right.double().mean().item()
        test_acc = self._right(self.test_inputs).double().mean().item()
        progress.record(self.config, train_acc, cost)
        return Evaluation(progress.step, loss, cost, entropy, train_acc, test_acc)

    def _right(self, inputs: Tensor) -> Tensor:
        return (self.listen(self.speak(inputs)) == inputs).all(dim=1)

    def speak(self, inputs: Tensor) -> Tensor:
        return self._greedily(self.game.speak, inputs)

    def listen(self, messages: Tensor) -> Tensor:
        return self._greedily(self.game.listen, messages)

    def _greedily(self, act: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        self.agents.eval()
        with tensor_float_32(False):
            result = torch.cat([act(part) for part in rows.to(self.device).split(self.piece)])
        self.agents.train()
        return result

    def _reset_receiver(self) -> None:
        receiver = self.agents["receiver"]
        receiver.load_state_dict(self.make_receiver().state_dict())
        self.optimizer.forget(receiver.parameters())

    def _tensors(self) -> dict[str, Tensor]:
        parts = {
            "agents": self.agents.state_dict(),
            "optimizer": self.optimizer.state,
            "estimator": self.estimator.state,
            "trainer": {"totals": self.totals, "wrong_so_far": self.batches.wrong_so_far},
        }
        return {f"{part}.{name}": t for part, state in parts.items() for name, t in state.items()}

    def state_dict(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors = self._tensors() | {"random.cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            tensors["random.cuda"] = torch.cuda.get_rng_state(self.device)
        return tensors, asdict(self.progress)

    def load_state_dict(self, tensors: dict[str, Tensor], progress: dict[str, Any]) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(tensors[name])
        torch.set_rng_state(tensors["random.cpu"])
        if self.device.type == "cuda" and "random.cuda" in tensors:
            torch.cuda.set_rng_state(tensors["random.cuda"], self.device)
        self.progress = Progress(**progress)
