"""The keys under `training`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lewis_hydra.config.keys import MANY, Condition, hashed, operational, optional
from lewis_hydra.config.kinds import FAST
from lewis_hydra.errors import UserError

if TYPE_CHECKING:
    from lewis_hydra.config.schema import Config

CONVERGED_ABOVE = 0.999
_STEPS = (1, MANY)

WITH_PHASES = Condition(lambda c: c.training.phase_patience, "it needs a training.phase_patience")
_AT_RANDOM = Condition(lambda c: c.training.order == "random", "needs training.order=random")
_REVISITS = Condition(lambda c: c.training.revisit, "it needs a training.revisit")
_IN_EPOCHS = Condition(
    lambda c: c.training.order == "fixed" or c.training.max_epochs or not c.training.eval_every,
    "nothing in this run is counted in epochs",
)
_ONE_GENERATION = Condition(
    lambda c: c.population.generations == 1,
    "cannot be combined with population.generations above 1",
)


@dataclass
class TrainingConfig:
    """What a step sees, when a run stops, and how it is computed. A run has converged if its greedy
    training accuracy ends above 99.9%, whatever stopped it.
    """

    batch_size: int | None = hashed(5120, range=(1, 10**7), engines=FAST, in_stage=True)
    """How many inputs a step has. Null follows the size of the training split: it is 32 at 90
    inputs, 64 at 900 and 128 at 9,000.
    """

    order: str = hashed("fixed", choices={"fixed": FAST, "random": FAST})
    """How the inputs of a batch are chosen. With `fixed`, an epoch is the list of training inputs,
    repeated and not shuffled, and its last batch may be short. `random` draws with replacement.
    """

    revisit: float = optional(
        0.0, range=(0, 1), engines=FAST, in_stage=True, allowed_if=[_AT_RANDOM]
    )
    """The share of a batch that goes to the inputs which are still wrong. It applies once fewer
    than 10% of the training inputs are wrong, and needs `training.order=random`.
    """

    revisit_memory: float = optional(0.0, range=(0, 0.999), engines=FAST, acts_if=[_REVISITS])
    """Makes `training.revisit` remember the inputs that were wrong earlier. Each evaluation
    multiplies their chance by this. Once the run has converged, all revisiting fades in the same
    way.
    """

    epoch_repeats: int = hashed(60, range=(1, 10**6), engines=FAST, acts_if=[_IN_EPOCHS])
    """How many times an epoch goes through the training inputs."""

    max_epochs: int | None = hashed(3000, range=_STEPS, engines=FAST)
    """The budget in epochs. It works as `training.max_steps` does."""

    max_steps: int | None = hashed(None, range=_STEPS, engines=FAST)
    """The budget: the most steps that a run takes. The lower of this and `training.max_epochs`
    holds, and they cannot both be null. A run that uses up its budget is `done`, with the
    `stop_reason` `capped`.

    A larger budget makes a new run. If the store holds the same run with a smaller budget that it
    used up, the new one continues from there: see docs/reference/store.md.
    """

    eval_every: int | None = hashed(None, range=_STEPS, engines=FAST, in_stage=True)
    """How many steps lie between evaluations. An evaluation measures the accuracy, adds a row to
    the history and applies the stopping rules. Null is once an epoch. A learner is also evaluated
    after each of its first 16 steps, and then whenever its steps have grown by an eighth.
    """

    stop_acc: float = hashed(0.99999, range=(0, 1), engines=FAST, in_stage=True)
    """A run stops when its training accuracy is above this. Its `stop_reason` is then `reached`.
    0.999 stops at convergence, and 1 never stops a run.
    """

    patience: int | None = optional(None, range=_STEPS, engines=FAST, in_stage=True)
    """A run stops after this many steps without improvement. It has improved if its error rate or
    its cost fell by a tenth. Its `stop_reason` is then `stalled`. Null waits for ever.
    """

    phase_patience: int | None = optional(None, range=_STEPS, engines=FAST, in_stage=True)
    """After this many steps without improvement, a hot phase turns cold or a cold one hot. A phase
    has improved if the error rate fell by a tenth or, while it is hot, the cost did. Null stays
    hot.

    A run begins hot: see `estimator.heat`. Its first phase also ends when under 3% of the training
    inputs are wrong. A cold phase uses leave-one-out without weight decay, and does not end once
    the run has converged. On a noisy channel, it gives all the messages for one input the same
    noise, so that they are not compared by their luck.
    """

    give_up_below: float = optional(
        0.0, range=(0, 1), engines=FAST, in_stage=True, acts_if=[WITH_PHASES]
    )
    """Under this training accuracy, a run whose phases no longer help is given up. It ends as
    `stalled` if more than 10 inputs are wrong, and a cold phase ends without a quarter fewer errors
    than the last one did. It needs `training.phase_patience`.
    """

    frozen: list[str] | None = optional(None, items=str, engines=FAST, allowed_if=[_ONE_GENERATION])
    """Who does not learn: `[sender]`, `[receiver]` or both. A frozen Sender still samples its
    messages.
    """

    stages: Any = optional(None, items=dict, engines=FAST, allowed_if=[_ONE_GENERATION])
    """The parts of a run, in order, each with its own rules. It is a list such as
    `'training.stages=[{steps:100},{steps:100,renew:[receiver],channel.noise:0.1}]'`. A stage has
    these fields, of which only `steps` is required:

    - `steps` says how long it lasts. With null, it stops as a run without stages does. With a
      number, it ends sooner only if it sets `training.stop_acc`, `training.patience` or
      `training.give_up_below` itself.
    - `name` is its name in the history and in `play.stage`. Otherwise it is `stage1`, `stage2` and
      so on.
    - `imitate` is a language file, as for `language`, which needs only the training inputs. The
      agents do not play: Sender learns to say its messages, and Receiver to understand them. A
      method's loss and cost do not apply.
    - `frozen` says who does not learn, in place of `training.frozen`.
    - `renew` says who starts with new random weights: `[sender]`, `[receiver]` or both.

    A stage may also set each key that is marked so, for that stage alone. One that would have no
    effect there is refused. The decay of the rate, Gumbel's temperature, the running baseline,
    patience and the phases all restart with a stage. The optimizer keeps its moments, except those
    of a renewed agent.

    The history gains the column `stage`, and scores the language at the end of each. The result is
    that of the last stage, except that `steps` counts them all.
    """

    snapshot_every: int | None = operational(None, range=_STEPS)
    """Keeps the agents every so many steps, from step 0. `load_run(id, step=N)` opens them. A
    finished run gets snapshots only if you train it again with `redo=true`.
    """

    precision: str = hashed(
        "auto", choices={"auto": FAST, "fp32": FAST, "tf32": FAST, "bf16": FAST}
    )
    """The precision of matrix products. `fp32` is strict. `tf32` and `bf16` apply to the products,
    and on a GPU `bf16` applies to whole recurrent cells. Weights and losses stay in fp32. `auto` is
    TF32 on a GPU that has it, and bf16 for agents of 256 units or more on a CPU with AVX-512 bf16.
    With `training.path=reference` it is `fp32`. No class of yours changes it. What you ask for
    enters the id, and the column `precision` says what the run had.
    """

    path: str = hashed("auto", choices=dict.fromkeys(["auto", *FAST, "reference"], FAST))
    """The engine that computes a step. `auto` takes the fastest that can play the run. The plan
    says which that is, and names the key that made a faster one decline.

    - `reference` is plain PyTorch, and plays everything.
    - `shared` is for a CPU, where it runs all that it can as compiled code. It calls your own
      classes as they are written, beside ours.
    - `static` is for a GPU, where it replays a step as a CUDA graph. It takes your own agents,
      encoder or task only if you ask for it, since a graph fixes whatever they decide in Python.
    """

    checkpoint_seconds: float = operational(60.0, range=(0, MANY))
    """How many seconds lie between checkpoints, from which a killed run resumes."""

    cost_only: list[str] | None = operational(None, from_planning=True)
    """Not for typing: version 0.3.0 noted here which methods had only a `cost`."""

    def check(self, config: "Config") -> None:
        """Refuse keys that are each valid, but do not go together."""
        if self.max_steps is None and self.max_epochs is None:
            raise UserError("training.max_steps and training.max_epochs cannot both be null")
        if not self.stages:
            return
        for stage in self.stages if config.is_learner else ():
            if "imitate" in stage or "sender" in stage.get("renew", ()):
                raise UserError(
                    "with parent or language, no stage can `imitate`, or `renew` Sender"
                )
            if any(key.startswith("estimator.") for key in stage):
                raise UserError(
                    "with parent or language, no stage can set estimator.*, since Sender is fixed"
                )
        for role in self.stages[0].get("renew", ()):
            if getattr(config.agent, f"{role}_from"):
                raise UserError(
                    f"agent.{role}_from would be lost, since the first stage has `renew`"
                )
        if config.methods and all("imitate" in stage for stage in self.stages):
            raise UserError(
                "methods act only in play, and every one of training.stages has `imitate`"
            )
