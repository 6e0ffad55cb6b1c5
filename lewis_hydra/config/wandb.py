"""The keys under `wandb`."""

from dataclasses import dataclass

from lewis_hydra.config.keys import operational, operational_collection
from lewis_hydra.errors import UserError

# W&B's own rules.
LONGEST_TAG = 64
_LONGEST_NAME = 128
_NOT_IN_NAMES = "/\\#?%:"


@dataclass
class WandbConfig:
    """Weights & Biases mirrors the store, with one W&B run for each run. docs/guide/wandb.md shows
    how to use it. These keys do not reach a run that is finished or queued, but `sync` uploads such
    runs.
    """

    mode: str = operational("offline", choices={"offline": (), "online": (), "disabled": ()})
    """Whether runs are logged to Weights & Biases. `offline` needs no account and makes no network
    call. It writes a run to the store's `wandb` folder in one piece when the run ends, because W&B
    cannot resume an offline run without renumbering its steps.

    `online` checks for an API key before anything is queued. A resumed run continues the same W&B
    run from the last step that the server has, and an interrupted one is marked as preempted.
    """

    project: str = operational("lewis-hydra")
    r"""The W&B project. Its name cannot hold any of `/ \ # ? % :`."""

    entity: str | None = operational(None)
    """The W&B user or team. The rule of `wandb.project` holds for its name."""

    group: str | None = operational(None)
    """The W&B group of the runs. Null groups them by setting, so that the runs of a group differ
    only in their seed. Such a name is like `att2-val10-voc100-len6-gru500-`, followed by a hash.
    """

    tags: list[str] = operational_collection(list, items=str)
    """A list of W&B tags, of 1 to 64 characters each. The recipe is always a tag."""

    timeout_seconds: float = operational(10.0, range=(0.1, 3600))
    """The longest wait to start a W&B run, and to finish it. If the server is slow or dead,
    training goes on. The end of the run then waits at most twice this time plus ten seconds, and
    that worker leaves W&B alone for ten minutes.
    """

    def check(self) -> None:
        """Refuse at launch what W&B's client would refuse after the training."""
        names = {"project": self.project, "entity": self.entity, "group": self.group}
        for key, name in names.items():
            if name is not None and (not name.strip() or len(name) > _LONGEST_NAME):
                raise UserError(f"wandb.{key} takes 1 to {_LONGEST_NAME} characters, not {name!r}")
            if name and key != "group" and set(name) & set(_NOT_IN_NAMES):
                raise UserError(
                    f"wandb.{key} cannot hold any of {' '.join(_NOT_IN_NAMES)}, as {name!r} does "
                    "(a team goes in wandb.entity, and its project in wandb.project)"
                )
        for tag in self.tags:
            if not 1 <= len(tag) <= LONGEST_TAG:
                raise UserError(
                    f"each of wandb.tags takes 1 to {LONGEST_TAG} characters, not {tag!r}"
                )
