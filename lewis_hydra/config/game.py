"""The keys under `game`, and the sizes that follow from them."""

from dataclasses import dataclass
from math import inf, prod
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from lewis_hydra.config.keys import Condition, hashed, operational, optional
from lewis_hydra.config.kinds import DEALT_TASK, FAST, IN_CONTEXT, ON_CPU, OWN_TASK, TASKS, TaskKind
from lewis_hydra.errors import UserError

if TYPE_CHECKING:
    from lewis_hydra.config.schema import Config

MAX_INPUTS = 1_000_000
MAX_VALUES = 100_000
MAX_COMPARED = 20_000  # inputs, each of which is compared with all the others
SEEDS = (0, 2**32 - 1)
TEST_FRACTION = 0.1
SPLITS = ("train", "validation", "test")
READING_KEYS = ("attributes", "features", "names", "header")  # these say how game.data is read

_WITH_CANDIDATES = Condition(lambda c: c.game.task_kind.has_candidates, "needs game=discrimination")
_FRESH = Condition(lambda c: c.game.distractors == "fresh", "needs game.distractors=fresh")
_BUILT_IN_OBJECTS = Condition(
    lambda c: not c.game.found, "cannot be combined with game.data or game.task"
)
_NO_OWN_TASK = Condition(lambda c: c.game.task is None, "cannot be combined with game.task")
_NO_SAMPLE = Condition(lambda c: c.game.sample is None, "cannot be combined with game.sample")
_READS_DATA = Condition(
    lambda c: c.game.data, "says how game.data is read, and there is no game.data"
)
_SPLIT_BY_US = Condition(lambda c: not c.game.given_split, "the split comes with the data")
_LEFT_TO_CHANCE = Condition(
    lambda c: not (c.game.data and c.game.given_split) or c.game.candidates or c.parent,
    "cannot change a split that comes with game.data: leave out the key, or the `split` column",
)
_TESTED = Condition(lambda c: c.game.n_train != c.game.n_inputs, "nothing is tested")
_WITH_FEATURES = Condition(lambda c: c.game.has_features, "the inputs have no features")


class Deals(TypedDict):
    """The shape of what the agents see of one round, in a task that deals its own."""

    inputs: list[int]  # [n] or [objects, n]
    context: NotRequired[list[int]]  # [n]
    candidates: NotRequired[list[int]]  # [k, n]
    labels: list[str]  # their names


class Found(TypedDict):
    """What planning found in `game.data` or `game.task`."""

    inputs: int
    values: list[int]  # how many each attribute has
    features: int  # their width, or 0
    splits: dict[str, int] | None  # their sizes, if the objects came already split
    image: NotRequired[list[int]]  # [channels, height, width]
    input_values: NotRequired[list[int]]  # as `values`, if Sender sees other whole numbers
    deals: NotRequired[Deals]
    meanings: NotRequired[int]  # how many there are, if some inputs of a task share one
    shares: NotRequired[dict[str, int]]  # each split's size then, since those stay together
    names: NotRequired[str]  # the stored copy of the user's words for them
    files: NotRequired[str]  # the files that a task read, in a run that version 0.3.0 stored
    read: NotRequired[str]  # a line for the plan


@dataclass
class GameConfig:
    """What the agents talk about, and what Receiver must do with a message. The default is the game
    of Chaabouni et al. (2020), in which Receiver names every attribute of the input.
    """

    i_att: int = hashed(2, range=(1, 62), engines=FAST)
    """How many attributes an input has. There are |I| = i_val^i_att inputs. With a single
    attribute, a value that training never showed could not be known, so there is no test split and
    no `test_acc`.
    """

    i_val: int = hashed(10, range=(2, MAX_VALUES), engines=FAST)
    """How many values each attribute has."""

    split: str = hashed(
        "text", choices={"text": FAST, "released": FAST}, allowed_if=[_BUILT_IN_OBJECTS, _NO_SAMPLE]
    )
    """How the test inputs are chosen. `text` follows the paper's text, and keeps every value in
    training. `released` follows the authors' code, which first sets aside every input that has a
    value 0. Those with exactly one 0 give `holdout_acc`.
    """

    split_seed: int = hashed(0, range=SEEDS, engines=FAST, allowed_if=[_LEFT_TO_CHANCE])
    """The seed that chooses the test and validation inputs. All runs with one value have the same
    split. `'game.split_seed=${seed}'` gives each run its own, and `compare` still takes those runs
    for seeds of one setting. If `game.data` has its own split, only the trials of a game with
    candidates are left to choose, and other games refuse the key.
    """

    sample: int | None = optional(
        None, range=(3, MAX_INPUTS), engines=FAST, allowed_if=[_BUILT_IN_OBJECTS]
    )
    """Play with only this many of the possible inputs. They are chosen so that every value occurs.
    Null takes them all.
    """

    name: str = optional("reconstruction", choices=TASKS, allowed_if=[_NO_OWN_TASK])
    """The task: what Receiver must do with a message."""

    values: list[int] | None = optional(
        None, range=(2, MAX_VALUES), items=int, engines=FAST, allowed_if=[_BUILT_IN_OBJECTS]
    )
    """The number of values of each attribute, where these differ. `'game.values=[3,4,5]'` takes the
    place of `game.i_att` and `game.i_val`.
    """

    frequencies: Any = optional("uniform", items=int | float, engines=FAST)
    """How often each input comes up in training. With `uniform`, all are equally frequent. With
    `zipf`, an input's frequency is proportional to 1 / rank. A list gives a weight for each input.
    Ranks and weights follow the inputs in order: (0, 0), (0, 1) and so on, or the rows of your
    data. The key becomes `data` where `game.data` has frequencies, unless you ask for `zipf` or a
    list.

    Random batches draw by frequency. With `training.order=fixed`, each input's loss is weighted by
    it instead. Accuracies stay plain means over inputs, and each gains a twin such as
    `train_acc_weighted`.
    """

    test_fraction: float = optional(
        TEST_FRACTION, range=(0, 0.99), engines=FAST, acts_if=[_SPLIT_BY_US]
    )
    """The share of the inputs that is kept for testing. Unless it is 0, that is at least one input.
    Every value stays in training, and a share that the rare values of your data rule out is
    refused.
    """

    validation_fraction: float = optional(
        0.0, range=(0, 0.99), engines=FAST, acts_if=[_SPLIT_BY_US]
    )
    """The share of the inputs that is kept for validation. It gives the column `val_acc`, and
    leaves the test inputs as they were. The rules of `game.test_fraction` hold for it too.
    """

    candidates: int | None = optional(
        None, range=(2, 16_384), engines=FAST, allowed_if=[_WITH_CANDIDATES]
    )
    """In discrimination, how many inputs Receiver chooses among. The target is one of them, and the
    others are the distractors.
    """

    test_candidates: int | None = optional(
        None, range=(2, 16_384), engines=FAST, allowed_if=[_WITH_CANDIDATES], acts_if=[_TESTED]
    )
    """How many candidates a validation or test trial has. Null follows `game.candidates`. The
    distractors come from the target's own split. If that has too few inputs, training inputs join
    the draw.
    """

    distractors: str = optional(
        "fresh", choices={"fresh": FAST, "batch": FAST}, allowed_if=[_WITH_CANDIDATES]
    )
    """Where the distractors of a training trial come from. `fresh` draws distinct other inputs for
    each trial. `batch` takes them from the batch. A copy of the target is left out there, so that
    such a trial has fewer candidates.
    """

    sender_sees: str = optional(
        "target",
        choices={"target": FAST, "candidates": FAST},
        allowed_if=[_WITH_CANDIDATES, _FRESH],
    )
    """In discrimination, whether Sender sees only the `target`, or all the `candidates`. It then
    gets [batch, candidates, n_features] with the target first, and the order of the others tells it
    nothing. An input may then have many messages, so the language has a row for each trial that is
    reported. See docs/guide/context.md.
    """

    data: str | None = optional(None, names="file", engines=FAST)
    """A file of your own objects to talk about. They take the place of the paper's inputs. It may
    be a table, an `.npy` or `.npz` file, word vectors, or one of EGG's files:
    docs/reference/files.md has the formats. `digits` is a small public set of features that comes
    with the package.

    The plan prints what was read. A file that could be read in two ways is refused, with the key
    that settles it. Sender sees the features if there are any, and reconstruction needs attributes.
    A `split` column says `train`, `validation` or `test` for each object, and any other name there
    makes a further test set. A `frequency` column gives the frequencies. An object that stands in
    several rows is one object, whose rows add up to its frequency. If they differ in their split or
    their attributes, the file is refused.

    The numbers that were read enter the id. The file's name and your words for the values do not,
    so a run keeps the words of the launch that made it. The data is stored once, however many runs
    use it, and runs map it into memory. On a GPU, it is copied there once.
    """

    attributes: Any = operational(None, items=str, allowed_if=[_READS_DATA])
    """Which columns or arrays of `game.data` are attributes. Type it as
    `'game.attributes=[colour,shape]'`. With this key or `game.features`, other columns are left
    unused. The objects that result enter the id.
    """

    features: Any = operational(None, items=str, allowed_if=[_READS_DATA])
    """Which columns or arrays of `game.data` are continuous features. Type a list such as
    `'game.features=[x,y]'`, or `all` for every column that has no other role. The objects that
    result enter the id.
    """

    names: Any = operational(None, allowed_if=[_READS_DATA])
    """Which column of `game.data` names the objects. `show` and `run.language()` then use those
    names.
    """

    header: bool | None = operational(None, allowed_if=[_READS_DATA])
    """Whether the first row of `game.data` holds the columns' names. Null lets the reader decide.
    With false, the first row is an object, and the columns go by their positions from 0.
    """

    keep_case: bool | None = operational(None)
    """Whether `a` and `A` are two values in `game.data`, or two symbols in a language file. With
    null they are one, but a file in which the difference may be meant is refused.
    """

    standardize: bool = optional(True, engines=FAST, acts_if=[_WITH_FEATURES])
    """Whether features are scaled to mean 0 and standard deviation 1. Each feature, or each channel
    of an image, is scaled by its mean and deviation in training, so any scale works. False leaves
    them as they are, except that the bytes of an image are divided by 255.
    """

    task: Any = optional(None, names="class", engines=FAST)
    """Your own task, as `+game.task._target_=module.Class`. The class is built with the keywords
    beside `_target_`, and with `i_att` and `i_val` if it names them. docs/guide/game.md shows how
    to write one.

    - `inputs` is what Sender sees, [inputs, columns]. Whole numbers from 0 are attributes, which it
      gets one-hot, and floats are features.
    - `outputs` is how many numbers Receiver gives for an input, or their shape.
    - `cost(output, target)` returns the task's loss, [batch], with a gradient.
    - `right(output, target)` returns [batch], true or false. Its mean is the accuracy.
    - `targets` is optional, [inputs, ...]. `target` is taken from it, or else from `inputs`.
    - `context` is optional, [inputs, columns]. Receiver sees it besides the message.
    - `attributes` is optional, [inputs, n] whole numbers: what the messages are about. They are
      scored in place of `inputs`, and rows with the same attributes fall into the same split.
    - `split` is optional, with a name for each row, as in `game.data`.
    - `extras(output, target)` is optional, and returns a dictionary of [batch] values. Each mean is
      logged at every evaluation as `metric_NAME`, `metric_NAME_val` and `metric_NAME_test`.
    - `deal(items)` is optional, and makes a new round for each of these rows of `attributes`. It
      takes the place of `inputs`, `targets` and `context`: see docs/guide/context.md.

    The arrays are read when the launch is planned, with the random generators seeded by
    `game.split_seed`. They are stored and enter the id. Rows that agree in everything are one
    object, and add up to its frequency. Each run builds the class again for its functions. If those
    need other tensors on a GPU, make the class a `torch.nn.Module` with buffers.
    """

    view: Any = optional(None, names="class", engines=ON_CPU)
    """Your own change to what the agents see in training, as `+game.view._target_=module.Class`. An
    instance is called with a batch of inputs, as a torchvision transform is. It is called once for
    Sender and once for Receiver's candidates, so that the two see one object differently.
    Evaluation uses no view.

    It gets the inputs after standardizing. So a transform that expects pixels from 0 to 1, such as
    `ColorJitter`, needs `game.standardize=false`.
    """

    shared_attributes: int | None = optional(
        None, range=(0, 61), engines=FAST, allowed_if=[_WITH_CANDIDATES, _FRESH]
    )
    """Makes discrimination harder: each distractor shares exactly this many attributes with the
    target. Those of a test input come from its own split and from training. It takes up to 20,000
    inputs, and needs `game.distractors=fresh`.
    """

    found: Found | None = operational(None, from_planning=True)
    """Not for typing: the launch notes here what it found in `game.data` or `game.task`."""

    @property
    def kind(self) -> str:
        """The task: `reconstruction`, `discrimination`, or `own` for a user's class."""
        return "own" if self.task is not None else self.name

    @property
    def task_kind(self) -> TaskKind:
        if self.task is not None:
            return DEALT_TASK if self.deals else OWN_TASK
        kind = TASKS[self.name]
        return IN_CONTEXT if kind.has_candidates and self.sender_sees == "candidates" else kind

    @property
    def deals(self) -> Deals | None:
        return self.found.get("deals") if self.found else None

    @property
    def sender_sees_deal(self) -> bool:
        return self.task_kind.sender_sees_deal

    @property
    def sender_sees_set(self) -> bool:
        return len(self.deals["inputs"]) == 2 if self.deals else self.sender_sees_deal

    @property
    def set_size(self) -> int:
        """The most objects that Sender sees at once."""
        if not self.sender_sees_set:
            return 1
        return self.deals["inputs"][0] if self.deals else self.most_candidates

    @property
    def inputs_are_one_hot(self) -> bool:
        """Whether an object is shown to an agent as its values, each one-hot."""
        return not (self.has_features or self.deals)

    @property
    def sizes(self) -> list[int]:
        """The number of values of each attribute."""
        if self.found:
            return self.found["values"]
        return self.values or [self.i_val] * self.i_att

    @property
    def input_sizes(self) -> list[int]:
        """The number of values in each column of what Sender sees, unless it sees features."""
        return (self.found and self.found.get("input_values")) or self.sizes

    @property
    def has_features(self) -> bool:
        """Whether Sender sees measured numbers or images, and not one-hot attributes."""
        return bool(self.found and self.found["features"])

    @property
    def image_shape(self) -> list[int] | None:
        """An image's [channels, height, width], or None if the inputs are not images."""
        return self.found.get("image") if self.found else None

    @property
    def splits(self) -> tuple[str, ...]:
        """The names of the splits: SPLITS, and any further test sets that the data names."""
        return (*SPLITS, *sorted(self.given_split.keys() - set(SPLITS)))

    @property
    def given_split(self) -> dict[str, int]:
        """The size of each split, if the objects came already split."""
        return (self.found and self.found["splits"]) or {}

    @property
    def each_input_is_a_value(self) -> bool:
        """Whether there is just one attribute, and each input has its own value of it.

        Then nothing can be tested, since Sender has no way to know a value that it never saw.
        """
        n_meanings = (self.found and self.found.get("meanings")) or self.n_inputs
        return self.inputs_are_one_hot and self.sizes == [n_meanings]

    @property
    def n_features(self) -> int:
        """The width of what Sender sees. Smaller attributes are padded to the largest."""
        if self.deals:
            return self.deals["inputs"][-1]
        if self.found and self.has_features:
            return self.found["features"]
        return len(self.input_sizes) * max(self.input_sizes)

    @property
    def n_inputs(self) -> int:
        """|I|, or the size of its sample."""
        return self.found["inputs"] if self.found else self.sample or prod(self.sizes)

    @property
    def n_test(self) -> int:
        return self._set_aside("test", self.test_fraction)

    @property
    def n_validation(self) -> int:
        return self._set_aside("validation", self.validation_fraction)

    @property
    def n_train(self) -> int:
        if self._counted_splits:
            return self._counted_splits["train"]
        return self._n_to_split - self.n_test - self.n_validation

    def candidates_in(self, split: str) -> int:
        """Return how many candidates a trial of this split has, or 0 in a task without any."""
        if self.deals:
            return self.deals.get("candidates", [0])[0]
        return (self.test_candidates if split != "train" else None) or self.candidates or 0

    @property
    def most_candidates(self) -> int:
        return max(map(self.candidates_in, SPLITS))

    @property
    def _counted_splits(self) -> dict[str, int]:
        """The size of each split, where it does not follow from the fractions."""
        return (self.found and self.found.get("shares")) or self.given_split

    @property
    def _n_to_split(self) -> int:
        """The number of inputs in all splits. The released split leaves out those with a 0."""
        return prod(n - 1 for n in self.sizes) if self.split == "released" else self.n_inputs

    def _set_aside(self, split: str, fraction: float) -> int:
        if self._counted_splits:
            return self._counted_splits[split]
        if self.split == "released" or not fraction:
            return int(fraction * self._n_to_split)
        return max(1, round(fraction * self.n_inputs))

    def check(self, config: "Config") -> None:
        """Refuse keys that are each valid, but do not go together."""
        self.check_size()
        self._check_frequencies()
        if self.sample and self.sample > prod(self.sizes):
            raise UserError(f"game.sample={self.sample} exceeds the number of possible inputs")
        if self.sample and self.n_train < max(self.sizes):
            raise UserError(f"game.sample={self.sample} is too few to train on every value")
        if self.each_input_is_a_value and (
            self.n_test or self.n_validation or self.split != "text"
        ):
            raise UserError(
                "with a single attribute, an input that is kept out of training could not be "
                "known: leave game.split, game.test_fraction and game.validation_fraction alone"
            )
        if self.task_kind.names_attributes and not self.sizes:
            raise UserError(
                "game.data has no attributes to reconstruct: add game=discrimination, or name "
                "columns of categories with game.attributes"
            )
        if self.task_kind.has_candidates:
            self._check_candidates(config.batch_size)
        if self.sender_sees_deal:
            self._check_teaching(config)

    def check_size(self) -> None:
        """Refuse a game that has too many inputs to list."""
        if not self.found and (self.n_inputs > MAX_INPUTS or prod(self.sizes) >= 2**62):
            grid = f"game.i_val={self.i_val} and game.i_att={self.i_att}"
            raise UserError(
                f"{f'game.values={self.values}' if self.values else grid} make too many inputs: "
                f"the limit is {MAX_INPUTS:,}, or a game.sample of that many out of fewer than 2^62"
            )

    def _check_teaching(self, config: "Config") -> None:
        """Refuse what takes a Sender for a table with one message for each input."""
        game = "a game.task that deals" if self.deals else "game.sender_sees=candidates"
        refused = {
            "parent": config.parent,
            "population.generations": config.population.generations > 1,
            "language": config.language and not self.deals,  # or the key would change nothing
        }
        for key in filter(refused.__getitem__, refused):
            raise UserError(
                f"{key} cannot be combined with {game}: it hands on one message for each input, "
                "and here the message depends on the round"
            )

    def _check_frequencies(self) -> None:
        weights = self.frequencies
        if weights in ("uniform", "zipf") or (weights == "data" and self.found):
            return
        if not isinstance(weights, list):
            raise UserError(f"game.frequencies must be uniform, zipf or a list, not {weights!r}")
        if len(weights) != self.n_inputs:
            raise UserError(
                f"game.frequencies has {len(weights)} weights for {self.n_inputs} inputs"
            )
        for weight in weights:
            if type(weight) not in (int, float) or not 0 < weight < inf:
                raise UserError(f"game.frequencies must be numbers above 0, unlike {weight!r}")

    def _check_candidates(self, batch_size: int) -> None:
        if self.candidates is None:
            raise UserError(f"game.name={self.name} needs game.candidates")
        if self.distractors == "batch" and self.candidates > batch_size:
            raise UserError(
                f"game.distractors=batch cannot find game.candidates={self.candidates} in a "
                f"training.batch_size of {batch_size}"
            )
        shared = self.shared_attributes
        if shared is None:
            return
        if shared > len(self.sizes) - (not self.has_features):
            raise UserError(
                f"game.shared_attributes={shared} is too many for {len(self.sizes)} attributes"
            )
        if self.n_inputs > MAX_COMPARED:
            raise UserError(f"game.shared_attributes takes up to {MAX_COMPARED:,} inputs")
