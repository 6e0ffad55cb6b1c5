"""Declare the keys that belong to a launch and not to one run, and register them with Hydra."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeperConf
from hydra.core.config_store import ConfigStore
from hydra_plugins.hydra_submitit_launcher.config import SlurmQueueConf

from lewis_hydra.config import Config, flatten, from_dict
from lewis_hydra.config.keys import with_values
from lewis_hydra.config.parts import user_classes
from lewis_hydra.config.validation import normalised
from lewis_hydra.store.code import PACKAGE

# A wheel carries conf/ inside the package; in a checkout it stands beside it.
CONF: Path = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"


@dataclass
class SendersConfig:
    """Says which stored runs become the parents in `experiment=transmission`."""

    enabled: bool = False
    min_train_acc: float = 0.99
    per_setting: int | None = None
    sweep: str | None = None
    where: dict[str, Any] = field(default_factory=dict)


@dataclass
class SweepConfig:
    """An experiment's grids, and what multiplies them."""

    settings: list[Any] = field(default_factory=list)
    repeat: dict[str, Any] = field(default_factory=dict)
    senders: SendersConfig = field(default_factory=SendersConfig)


@dataclass
class LaunchConfig(Config):
    """The root of Hydra's config: a run's keys, and those of the whole launch."""

    outputs: str = "outputs"
    name: str | None = None
    extend: str | None = None
    dry_run: bool = False
    redo: bool = False
    objective: Any = None
    workers: int | None = None
    sweep: SweepConfig = field(default_factory=SweepConfig)


@dataclass
class SlurmConfig(SlurmQueueConf):
    """The keys of `hydra/launcher=slurm`: hydra-submitit-launcher's, submitit's and our own."""

    submitit_folder: str = "${hydra.sweep.dir}/slurm"
    tasks_per_node: int | None = 1  # type: ignore[assignment]
    stderr_to_stdout: bool = True
    max_num_timeout: int = 3  # counts only the requeues in a row that made no progress
    runs_per_job: int | None = None
    max_jobs: int = 200
    wait: bool = False
    # Null leaves each of these to submitit.
    python: str | None = None
    use_srun: bool | None = None
    srun_args: list[str] | None = None
    teardown: list[str] | None = None
    mem: str | None = None
    nodelist: str | None = None
    exclusive: Any = None
    dependency: str | None = None
    mail_type: str | None = None
    mail_user: str | None = None
    wckey: str | None = None


WHOLE_LAUNCH = ("outputs", "name", "extend", "dry_run", "redo", "objective", "workers")
# EGG's flags whose names do not resemble our keys, for hints. docs/guide/egg.md has the others.
_EGG_FLAGS = {
    "vocab_size": "channel.c_voc",
    "max_len": "channel.c_len",
    "n_attributes": "game.i_att",
    "n_values": "game.i_val",
    "n_epochs": "training.max_epochs",
    "random_seed": "seed",
    "sender_entropy_coeff": "estimator.entropy_weight",
    "early_stopping_thr": "training.stop_acc",
}


def run_config(values: Mapping[str, Any]) -> Config:
    """Take one run's config out of a resolved `LaunchConfig`."""
    of_launch = (*WHOLE_LAUNCH, "sweep")
    config = from_dict({key: value for key, value in values.items() if key not in of_launch})
    return with_values(config, dict.fromkeys(_switched_off(config)))


def _switched_off(config: Config) -> Iterator[str]:
    """Find the classes whose `_target_` is null, as in the control of a sweep over a method."""
    for key, spec in user_classes(normalised(config)).items():
        if isinstance(spec, dict) and spec.get("_target_", "") is None:
            yield key


def similar_key(name: str) -> str | None:
    """Guess which key someone means by a name that is not one."""
    known = flatten(asdict(LaunchConfig()))
    endings = [key for key in known if f".{key}".endswith(f".{name}")]
    return _EGG_FLAGS.get(name) or next(iter(endings or get_close_matches(name, known, n=1)), None)


def register() -> None:
    store = ConfigStore.instance()
    store.store(name="schema", node=LaunchConfig)
    store.store(group="hydra/launcher", name="slurm_schema", node=SlurmConfig)
    # With Hydra's basic sweeper, we expand the sweep ourselves.
    store.store(group="hydra/sweeper", name="lewis", node=BasicSweeperConf)
