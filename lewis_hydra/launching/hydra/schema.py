"""Declare the keys that belong to a launch and not to one run, and register them with Hydra."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra_plugins.hydra_submitit_launcher.config import SlurmQueueConf

from lewis_hydra.config import Config, flatten, from_dict
from lewis_hydra.config.keys import with_values
from lewis_hydra.config.parts import user_classes
from lewis_hydra.config.validation import normalised
from lewis_hydra.launching.hydra.private import BasicSweeperConf
from lewis_hydra.store.code import PACKAGE

# A wheel carries conf/ inside the package; in a checkout it stands beside it.
CONF: Path = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"


@dataclass
class SendersConfig:
    """Says which stored runs become the parents in `experiment=transmission`."""

    enabled: bool = False
    """With true, each run is a learner of a finished run in the store. The parents are the runs of
    the same recipe, and the keys and options of `game` and `channel` that you type choose among
    them. If they differ in other keys too, such as `agent.hidden`, the launch warns, and tables
    keep them apart.
    """

    min_train_acc: float = 0.99
    """Only runs with a training accuracy above this become parents."""

    per_setting: int | None = None
    """The most parents that are taken from one setting. The lowest seeds come first, and null takes
    all.
    """

    sweep: str | None = None
    """Only the runs of the sweep with this name become parents."""

    where: dict[str, Any] = field(default_factory=dict)
    """Chooses the parents by any column of `results`. Type it as
    `'+sweep.senders.where={converged:true}'`.
    """


@dataclass
class SweepConfig:
    """An experiment's grids, and what multiplies them."""

    settings: list[Any] = field(default_factory=list)
    """A list of grids, whose union is the sweep. A grid maps keys or groups to values, as in
    `{game.i_val: [4, 10], agent: [gru, lstm]}`. A value is a scalar, a list, or a string in Hydra's
    sweep syntax. For a key that takes a list, such as `game.values` or `training.stages`, such a
    list is one value, and a list of them is a sweep.

    If you type a key that only some grids define, it filters the others by the value that they have
    anyway.
    """

    repeat: dict[str, Any] = field(default_factory=dict)
    """A grid that multiplies all the others, such as `{seed: range(5)}`. In a search,
    `'+sweep.repeat={seed:[0,1,2]}'` makes each trial the mean of three runs, whereas a swept `seed`
    would be searched.
    """

    senders: SendersConfig = field(default_factory=SendersConfig)


@dataclass
class LaunchConfig(Config):
    """The root of Hydra's config: a run's keys, and those of the whole launch."""

    outputs: str = "outputs"
    """The store: the folder that holds the runs. For SLURM, it must be on a file system that the
    nodes share. Hydra's `hydra.run.dir` and `hydra.sweep.dir` do not move the runs. Only the logs
    of jobs and the summary of a search go to the latter.
    """

    name: str | None = None
    """A name for the sweep, which `--sweep NAME` then selects. Launches with one name make one
    sweep, which has the runs of them all. A launch into a sweep that exists says what it adds, so
    that a forgotten key shows before anything is trained. A run may belong to several sweeps.

    With null, the name is made of the experiment or the keys that vary, and a hash of the runs, as
    in `hidden-3fa2c1`. So resuming a sweep does not make a second one.
    """

    extend: str | None = None
    """The name of a sweep to add runs to, without typing its command again. For example,
    `-m extend=width 'seed=range(5,10)'` adds five seeds. The settings come from the sweep's stored
    runs, with the code and the data that they had, and the keys and options that you type change
    them. The new runs join that sweep, unless you give another `name`.

    - Without `seed`, each setting keeps its seeds. So `extend=width training.max_steps=30000` gives
      the same runs a larger budget.
    - A key that was given as an interpolation, such as `'game.split_seed=${seed}'`, follows the new
      values. One with a resolver must be typed again.
    - A keyword of a class, such as `+methods.kl.weight=1`, changes the settings that have that
      class. To use your edited code, type its `_target_` again.
    - The recipe stays, and no experiment or search can go with it.
    """

    dry_run: bool = False
    """With true, the launch prints its plan and trains nothing. It makes all of its checks, also
    those of your own code, and writes nothing in the store. A missing `sbatch` or a store that
    cannot be written is only a warning here. In a search, it plans the first batch of trials.
    """

    debug: bool = False
    """With true, one run trains in the launch's own process, and nothing is stored. Your classes
    are imported from where they lie, `breakpoint()` opens a prompt, and an error shows its
    traceback. The run trains even if the store has it. Sweeps and SLURM are refused.
    """

    redo: bool = False
    """With true, stored runs are trained again from their first step, whether or not they had
    finished. The old ones go to the trash, from which `restore` brings them back. If you interrupt
    such a launch, continue it without `redo=true`.
    """

    objective: Any = None
    """What a search optimises: a column of `results`, or a list of them. With `steps`,
    `steps_to_converge` or `train_seconds`, a trial that has a run which did not converge ranks
    last. Search on `val_acc` rather than `test_acc`, which tuning would spoil.
    """

    workers: int | None = None
    """How many runs train at once, here or in one SLURM job. Null is one for each GPU, or else the
    number of cores divided by `threads`, as far as the memory holds them. On a cluster, `workers=4`
    shares one GPU among four runs and asks for four CPUs. A job starts no more workers than it has
    cores, and a GPU that is full or exclusive goes on with fewer.
    """

    sweep: SweepConfig = field(default_factory=SweepConfig)


@dataclass
class SlurmConfig(SlurmQueueConf):
    """The keys of `hydra/launcher=slurm`: hydra-submitit-launcher's, submitit's and our own."""

    submitit_folder: str = "${hydra.sweep.dir}/slurm"
    """Where the jobs' scripts and logs go. `hydra.sweep.dir` is the store's `jobs` folder."""

    timeout_min: Any = 60
    """A job's time limit, in minutes or as SLURM writes it, such as `12:00:00` or `2-00:00`.
    Shortly before it, the runs save and the job requeues itself.
    """

    tasks_per_node: int | None = 1  # type: ignore[assignment]
    """How many tasks a job has. It must be 1, or null for sites that forbid task counts. `workers`
    says how many runs train in it at once.
    """

    stderr_to_stdout: bool = True
    """Whether a job's errors go into the same log as its output."""

    max_num_timeout: int = 3  # counts only the requeues in a row that made no progress
    """After this many time limits in a row without progress, a job gives up."""

    runs_per_job: int | None = None
    """How many runs one job trains. Null packs them by their expected time, and aims at half the
    time limit and at most 30 minutes. Set it if jobs come out too long or too short.
    """

    max_jobs: int = 200
    """The most jobs that this store may have queued or running. Set it below your site's
    MaxSubmitJobs. It beats `hydra.launcher.runs_per_job`.
    """

    wait: bool = False
    """With true, the launch waits for its runs, and ends with their table."""

    # Null leaves each of these to submitit.
    python: str | None = None
    """The command that starts Python on a node. Null is the launch's own Python. For a container,
    type `"hydra.launcher.python='singularity exec --nv img.sif python'"`. The image needs this
    package's dependencies, the Python version of the launch, and the store at the same path. The
    package itself comes from the store. For a job to requeue itself, the image needs `scontrol`
    too.
    """

    use_srun: bool | None = None
    """With false, a job runs without `srun`. It still requeues itself."""

    srun_args: list[str] | None = None
    """A list of further arguments for `srun`."""

    teardown: list[str] | None = None
    """A list of shell commands that a job runs last. It needs `srun`."""

    mem: str | None = None
    """The same in SLURM's units, such as `8G`. It beats `hydra.launcher.mem_gb`."""

    nodelist: str | None = None
    """The nodes that a job asks for."""

    exclusive: Any = None
    """Asks for a node that no other job shares, as sbatch's `--exclusive`."""

    dependency: str | None = None
    """What a job waits for, such as `afterok:1234`."""

    mail_type: str | None = None
    """The events of which SLURM sends mail, such as `FAIL`."""

    mail_user: str | None = None
    """The address to which SLURM sends mail."""

    wckey: str | None = None
    """The workload characterization key of the jobs, for sites that need one."""


WHOLE_LAUNCH = tuple(key for key in LaunchConfig.__annotations__ if key != "sweep")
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
