"""Declare the columns of a table of runs: what each holds, its bounds, and what it means.

A key's column comes from the key's declaration, and a metric's from the registry.
"""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cache, partial
from math import inf
from typing import Any, Literal, NamedTuple, get_args

from lewis_hydra.config import Config
from lewis_hydra.config.keys import keys_of
from lewis_hydra.config.parts import USER_CLASS_GROUPS, USER_CLASS_KEYS
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import EXTRA, HEADLINE, metric_of

SIZES = ("i_att", "i_val", "c_voc", "c_len")  # the paper's four keys, by their short names
PARENT_SETTING = "parent.setting"
MISSING_CORRECTIONS = "missing_corrections"


class Column(NamedTuple):
    """One column of a table of runs. Capitals in a name, as in `metric_NAME`, stand for any word.

    A `key` is typed, a `derived` value follows from keys and shapes the run, a `result` is
    measured, and a `fact` describes the run. Any `other` column is not ours.
    """

    name: str
    doc: str = ""
    kind: Literal["key", "derived", "result", "fact", "other"] = "other"
    type: Any = None  # None if values of any type are accepted
    bounds: tuple[float, float] = (-inf, inf)
    better: Literal["higher", "lower"] | None = None
    label: str = ""  # for an axis, in place of the name
    scale: str = ""  # columns of one scale are read against each other, so their axes are alike
    key: str = ""  # the dotted key, as it is typed
    nullable: bool = True


_fact = partial(Column, kind="fact")
_derived = partial(Column, kind="derived")
_cost = partial(Column, kind="result", type=float, bounds=(0, inf), better="lower")
_share = partial(Column, kind="result", type=float, bounds=(0, 1), better="higher")
_held_out = partial(_share, scale="held out")

DECLARED: tuple[Column, ...] = (
    _fact("run_id", "The run's id, which is a hash of what it computes.", type=str),
    _fact(
        "setting",
        "The id of the run's setting, which is equal for runs that differ only in their seed.",
        type=str,
    ),
    _fact("recipe", "The name of the run's recipe.", type=str),
    _fact(
        "status",
        """The state that the run is in.

        - `queued` and `running` runs are live: a launch or a job holds them, and other launches
          leave them alone.
        - An `unstarted` run was queued by a launch or a job that ended before its turn came.
        - An `interrupted` run's worker was stopped, or died. A launch resumes it from its
          checkpoint.
        - A `failed` run raised an error, which is in its `traceback.txt`. A launch tries it
          again, from its checkpoint.
        - A `skipped` run has no game to play, as when its channel is too small for its inputs.
        - A `done` run has a sound `result.json`. A launch leaves it alone, unless `redo=true`.""",
        type=str,
    ),
    _fact("reason", "Why a run failed, or was skipped or interrupted.", type=str),
    _share(
        "converged",
        "Whether the training accuracy ended above 99.9%.",
        type=bool,
        label="share of runs converged",
    ),
    _fact(
        "stop_reason",
        """Why the run stopped. It `reached` `training.stop_acc`, it `stalled`, or it was
        `capped` by its budget.""",
        type=str,
    ),
    _cost(
        "steps",
        """How many steps the run took. For an unfinished run, this is the step of its last
        checkpoint.""",
        type=int,
    ),
    _cost(
        "steps_to_converge",
        """The step of the first evaluation above 99.9%, if the run also ended there. With
        stages, it counts from the beginning of the last one.""",
        type=int,
        label="steps to converge",
    ),
    _cost(
        "train_seconds",
        """The wall time of the training loop, over all attempts. It leaves out each attempt's
        first step, and any time spent compiling.""",
    ),
    _share(
        "train_acc",
        """The share of the training inputs that are right in greedy play, without noise. In
        reconstruction, an input is right if all of its attributes are. In a population, it is
        the mean over the pairs.""",
        label="training accuracy",
    ),
    _held_out(
        "test_acc",
        "The share of the test inputs that are right, measured as `train_acc` is.",
        label="test accuracy",
    ),
    _held_out(
        "val_acc",
        "The share of the validation inputs that are right, where there are any.",
        label="validation accuracy",
    ),
    _held_out(
        "holdout_acc",
        """With `game.split=released`, the accuracy on the inputs that have exactly one value 0.
        They are scored on their other attributes.""",
    ),
    _held_out(
        "SPLIT_acc",
        """The accuracy on a further test set of your data. The objects whose `split` is `far`
        give `far_acc`.""",
    ),
    _share(
        "SPLIT_acc_weighted",
        """A split's accuracy with each input weighted by its frequency. It is there where
        frequencies differ.""",
    ),
    _held_out(
        "SPLIT_acc_noisy",
        """A split's accuracy through the channel's noise, where it has any. It is measured at
        the end of a run or a stage.""",
        label="SPLIT accuracy through the noise",
    ),
    _share(
        "shuffled_SPEAKER_acc",
        """In a dialogue, the training accuracy when that speaker says what it said in another
        round, and the others answer that. The further it lies below `train_acc`, the more its
        symbols matter. It is measured at the end of a run or a stage.""",
        better=None,
        scale="shuffled",
    ),
    _fact("learner", "Whether only Receiver trained, on the language of a `parent` or of a file."),
    Column("parent.setting", "For a learner, the `setting` of its parent.", kind="key", type=str),
    _share(
        "learning_speed",
        """How quickly a learner's Receiver learnt the language. It is the area under the curve
        of training accuracy, as a share of the step budget. After an early stop the curve
        counts as 1, and after a stall as its last value. The paper evaluates once an epoch,
        within which a small game is already learnt, so we evaluate more often: see
        `training.eval_every`.

        Inputs that share a message cannot be told apart, so a language's own errors cap the
        curve. Compare learning speeds among languages of nearly the same accuracy, which
        `sweep.senders.min_train_acc` ensures for parents.""",
    ),
    _share(
        "agreement",
        """How alike the messages of a population's Senders are, from 0 to 1. It is one less the
        edit distance of two Senders' messages for an input, over the length of the longer. That
        is averaged over the inputs and the pairs of Senders. It is the synchronization of Rita
        et al. (ICLR 2022).""",
    ),
    _share(
        "agreement_N",
        """With `population.pairs`, the agreement of the Senders that are N apart. Senders that
        share a Receiver are 1 apart, and those that are two such steps from each other are 2
        apart.""",
        scale="agreement",
    ),
    _share(
        "agreement_unlinked",
        "The agreement of the Senders that have no path between them.",
        scale="agreement",
    ),
    Column(
        "metric_NAME",
        """A number of your own: a metric, a probe's value, or one of your task's `extras`.
        Options also take `NAME` alone. Two versions of your code never share a column. Where
        runs differ, each version is a column `metric_NAME@VERSION`, until `rescore` makes them
        one.""",
        kind="result",
    ),
    _fact("n_inputs", "How many inputs the game has, in all of its splits: |I|.", type=int),
    _fact(
        "n_test",
        """How many inputs the test accuracy rests on. With 10, one input is a tenth of it.""",
        type=int,
    ),
    _fact("n_features", "How many continuous features an object has, if it has any."),
    _fact("chance", "In discrimination, the test accuracy of guessing."),
    _derived(
        "batch_size",
        "The batch size that the run had, also where `training.batch_size` is null.",
        type=int,
    ),
    _derived(
        "entropy_weight",
        "The entropy weight that the run had, also where `estimator.entropy_weight` is null.",
        type=float,
    ),
    _derived(
        "learning_rate", "The learning rate that the run began with, after `optimizer.lr_width`."
    ),
    _derived(
        "n_trials",
        "In discrimination, over how many trials training averaged the loss of each message.",
    ),
    _derived(
        "hot_temperature",
        "The temperature of the first hot phase, which follows from `estimator.heat`.",
    ),
    _derived(
        "precision", "The precision that the run had, also where `training.precision` is `auto`."
    ),
    _derived("n_candidates", "In discrimination, how many candidates a test trial has."),
    _derived(
        "test_distractors",
        """In discrimination, where the distractors of a test trial come from. It is `test` if
        they are all test inputs, and `test+train` if training inputs join them. Accuracies of
        the two kinds are not alike.""",
    ),
    _derived("engine", "The engine that trained the run, also where `training.path` is `auto`."),
    _fact("device", "The GPU, or the kind of CPU, on which the run ended."),
    _fact(
        "outdated",
        """Whether the run was trained before a correction that would change it. `--where
        outdated=false` leaves such runs out.""",
    ),
    Column(
        MISSING_CORRECTIONS,
        """The corrections that an outdated run lacks, joined by `+`. Runs that differ in this are
        never pooled.""",
        kind="key",
        type=str,
    ),
)
DERIVED = [each.name for each in DECLARED if each.kind == "derived"]

# Every table of runs starts with these. People are shown the main ones.
MAIN_COLUMNS = (
    "run_id",
    "status",
    "recipe",
    *SIZES,
    "seed",
    "converged",
    "steps",
    "steps_to_converge",
    "train_seconds",
    "train_acc",
    "test_acc",
    *HEADLINE,
)
COLUMNS = (
    *MAIN_COLUMNS,
    "stop_reason",
    "message_entropy",
    "distinct_messages",
    "holdout_acc",
    "learning_speed",
    "n_inputs",
    "batch_size",
    "learner",
    "parent",
    "precision",
    "device",
    "reason",
)


def column_name(key: str) -> str:
    """Return a key's column, which for the paper's four sizes lacks the group."""
    section, _, name = key.partition(".")
    return name if section in ("game", "channel") and name in SIZES else key


def _key_columns(schema: type, prefix: str = "") -> Iterator[Column]:
    """Yield a column for each key that enters a run's id."""
    for key in keys_of(schema).values():
        if key.in_id == "never" or key.name == "parent_language":  # which `parent` shows if needed
            continue
        dotted = prefix + key.name
        if key.section:
            yield from _key_columns(key.section, f"{dotted}.")
            continue
        annotation = schema.__annotations__[key.name]
        nullable = type(None) in get_args(annotation)
        held = get_args(annotation)[0] if nullable else annotation
        yield Column(column_name(dotted), kind="key", type=held, key=dotted, nullable=nullable)


_BY_NAME: dict[str, Column] = {each.name: each for each in (*DECLARED, *_key_columns(Config))}
KEYS = {name: each.key for name, each in _BY_NAME.items() if each.key}
CLASS_GROUPS = [group for group in USER_CLASS_GROUPS if group in KEYS]  # such as `methods`
_CLASS_KEYS = "|".join([*map(re.escape, USER_CLASS_KEYS), *(rf"{g}\.[^.]+" for g in CLASS_GROUPS)])


def class_key_of(name: str) -> str | None:
    """For a keyword or the source of a user's class, return the key that names the class."""
    found = re.match(rf"({_CLASS_KEYS})\.", name)
    return found[1] if found else None


def names_class(name: str) -> bool:
    """Return whether a column holds a user's class, as `agent.sender` and `methods.kl` do."""
    return class_key_of(f"{name}.") == name


def fits(name: str, pattern: str) -> bool:
    """Return whether a name is one that a pattern such as `metric_NAME` stands for."""
    return bool(re.fullmatch(re.sub("[A-Z]{2,}", ".+", pattern).replace("_N", r"_\d+"), name))


@cache
def declared(name: str) -> Column:
    """Return the declaration of a column."""
    if owner := class_key_of(f"{name}."):
        return Column(name, kind="key", key=f"{name}._target_" if owner == name else name)
    if name in _BY_NAME:
        return _BY_NAME[name]
    if metric := metric_of(name):
        better: Any = "lower" if metric.lower_is_better else "higher"
        return Column(name, kind="result", type=float, bounds=metric.range, better=better)
    for each in reversed(DECLARED):  # `metric_far_acc` is a user's metric, and not a split's
        if fits(name, each.name):
            label = each.label.replace("SPLIT", name.partition("_acc")[0])
            return Column(
                name, each.doc, each.kind, None, each.bounds, each.better, label, each.scale
            )
    return Column(name)


def is_key(name: str) -> bool:
    return declared(name).kind == "key"


def find_column(name: str, columns: Iterable[str]) -> str:
    """Find the column that a user means, who may type a key in full, or leave out `metric_`."""
    known = list(columns)
    for meant in (name, column_name(name), EXTRA + name):
        if meant in known:
            return meant
    endings = [each for each in known if each.endswith(f".{name}")]
    nearest = endings or get_close_matches(name, known, n=1, cutoff=0)
    raise UserError(f"runs have no key or column {name!r} (the nearest is {nearest[0]})")
