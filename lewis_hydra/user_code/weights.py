"""Refuse starting weights that have trained on a run's held-out objects, or see them otherwise."""

from collections.abc import Iterable
from functools import cached_property, partial

import numpy as np

from lewis_hydra.config import Config
from lewis_hydra.config.agent import ROLES
from lewis_hydra.config.game import GameConfig
from lewis_hydra.errors import UserError
from lewis_hydra.game.objects import Integers, Objects, make_objects
from lewis_hydra.readers.cells import folded
from lewis_hydra.readers.repeats import fingerprints
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.code import load_files
from lewis_hydra.store.objects import ObjectNames, ReadCopy, arrays_of, names_of

_SAME_SPLIT = "Use its objects and its split, or hold nothing out with game.test_fraction=0"


class SeenObjects:
    """A game's objects by value, so that those of two games can be compared."""

    def __init__(self, game: GameConfig, read: ReadCopy) -> None:
        self.game = game
        self.read = read

    @cached_property
    def objects(self) -> Objects:
        return make_objects(self.game, arrays_of(self.game, self.read))

    @cached_property
    def trained(self) -> set[bytes]:
        return self._keys([self.objects.splits["train"]])

    @cached_property
    def held_out(self) -> set[bytes]:
        splits = (items for name, items in self.objects.splits.items() if name != "train")
        return self._keys([*splits, self.objects.holdout])

    @property
    def names(self) -> ObjectNames:
        return names_of(self.game, self.read) or ObjectNames.numbering(self.objects.attributes)

    def _keys(self, splits: Iterable[Integers]) -> set[bytes]:
        inputs = self.objects.inputs
        context = self.objects.arrays.get("context", np.zeros((len(inputs), 0)))
        rows = (np.append(inputs[item], context[item]) for items in splits for item in items)
        return set(fingerprints(row.astype(np.float32) for row in rows))


def check_weights(role: str, ours: SeenObjects, folder: RunFolder) -> None:
    """Refuse the weights that this finished run has for a role, unless they suit our objects."""
    store = Store(folder.path.parents[1])
    read = partial(load_files, store)
    origin = folder.config()
    if origin.game != ours.game:
        _check_encoding(role, ours, SeenObjects(origin.game, read))
    waiting = {folder.run_id: origin}
    while waiting:
        run, config = waiting.popitem()
        theirs = SeenObjects(config.game, read)
        if config.game != ours.game and (leaked := ours.held_out & theirs.trained):
            raise UserError(
                f"run {run} was trained on {len(leaked):,} of the {len(ours.held_out):,} inputs "
                f"that this run holds out. {_SAME_SPLIT}"
            )
        for ancestor in _ancestors(config):
            if matches := store.matches(ancestor):
                waiting[matches[0].run_id] = matches[0].config()
            else:
                _check_within(ours, theirs, ancestor)


def check_without_origin(role: str, ours: SeenObjects, stored: SeenObjects, origin: str) -> None:
    """Check weights whose run is gone, against a `stored` run that also began from them."""
    if ours.game != stored.game:
        _check_encoding(role, ours, stored)
        _check_within(ours, stored, origin)


def _ancestors(config: Config) -> list[str]:
    sources = filter(None, (getattr(config.agent, f"{role}_from") for role in ROLES))
    return [source.rpartition("@")[0] for source in sources]


def _check_within(ours: SeenObjects, descendant: SeenObjects, lost: str) -> None:
    """Of a run that is gone, we know only that it never saw what its descendant held out."""
    if ours.game != descendant.game and not ours.held_out <= descendant.held_out:
        raise UserError(
            f"the weights began in run {lost}, which is not in the store, and may have been "
            f"trained on inputs that this run holds out. {_SAME_SPLIT}"
        )


def _check_encoding(role: str, ours: SeenObjects, theirs: SeenObjects) -> None:
    """Refuse weights to which an object of both games would look different in ours."""
    game = ours.game
    if game.has_features and (role == "sender" or game.task_kind.has_candidates):
        alike = theirs.game.has_features and game.standardize == theirs.game.standardize
        if not alike or (game.standardize and ours.trained != theirs.trained):
            raise UserError(
                "its features were scaled otherwise, since they are standardized over each run's "
                "training objects. Use its objects and its split, or train both runs with "
                "game.standardize=false"
            )
    if not game.has_features or (role == "receiver" and game.task_kind.names_attributes):
        own = ours.names
        other = theirs.names
        lists = [(own.attributes, other.attributes), *zip(own.values, other.values, strict=False)]
        for here, there in lists:
            numbers = {folded(word): number for number, word in enumerate(there)}
            for number, word in enumerate(here):
                moved = numbers.get(folded(word), number) != number
                if moved and word not in there[number : number + 1]:
                    raise UserError(
                        f"its weights know {word!r} as number {numbers[folded(word)]}, and this "
                        f"game as number {number}. Both need the same attributes and values"
                    )
