"""Pin all that a run depends on besides its keys: a parent, classes, data, languages and weights.

To pin one is to name it by its content, so that the run's id follows it, and to keep a copy for the
store. A file is written as NAME@DIGEST, and a class gets its digest as `_source_`.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from lewis_hydra.config import Config
from lewis_hydra.config.agent import ROLES
from lewis_hydra.config.corrections import corrections_for
from lewis_hydra.config.dialogue import check_dialogue, without_our_agents
from lewis_hydra.config.estimator import EstimatorConfig
from lewis_hydra.config.game import READING_KEYS, TEST_FRACTION, GameConfig
from lewis_hydra.config.keys import with_values
from lewis_hydra.config.parts import Spec, is_name, user_classes
from lewis_hydra.config.validation import check_playable, check_values, normalised, validate
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import expand
from lewis_hydra.readers.table import naming
from lewis_hydra.store import Store
from lewis_hydra.store.code import PINNED
from lewis_hydra.user_code import opened
from lewis_hydra.user_code.parents import Parents
from lewis_hydra.user_code.sources import Sources, find, user_errors

T = TypeVar("T")
Rehearse = Callable[[Config, Store], None]  # builds a run's classes, and takes a few steps
TryDialogue = Callable[[Config, Store], dict[str, Any]]  # gives the keys that a dialogue settles
_READING = (*READING_KEYS, "keep_case")


class Pins:
    """Pins the configs of one launch. Each file is read once, so that all its runs get the same.

    NumPy is imported only for a user's data, and torch only for their classes.
    """

    def __init__(
        self,
        code_folders: list[Path],
        store: Store | None = None,
        rehearse: Rehearse | None = None,
        try_dialogue: TryDialogue | None = None,
    ) -> None:
        self.sources = Sources(code_folders, store)
        self.store = store or Store(Path("outputs"))
        self.parents = Parents(self.store)
        self.rehearse = rehearse
        self.try_dialogue = try_dialogue
        self._results: dict[str, Any] = {}  # of `_once`

    def pin(self, config: Config, stored: Config | None = None) -> Config:
        """Return the config as it is hashed and stored. This writes nothing to the store.

        If `config` is a `stored` one with some other values, the result is what typing them all
        would give. A file that would have to be read again, and is gone, is refused.
        """
        expand(config.metrics.more)  # refuses an unknown metric
        if config.is_learner:  # a frozen Sender has no gradient, so these must not tell runs apart
            config = replace(config, estimator=EstimatorConfig())
        config = normalised(config)
        if config.agent.turns:  # they are found anew
            config = with_values(config, {"agent.turns": None})
        if config.agent.dialogue:
            config = without_our_agents(config)
            check_dialogue(config)
        config = self.parents.pin(config)
        config = self._pin_classes(config)
        if config.parent is None:  # a learner's objects were pinned for its parent
            config = self._pin_objects(config, stored)
        config = self._pin_given(config, stored)
        config = self._pin_turns(config)
        config = self._pin_opened_files(config)
        corrections = corrections_for(config)
        if corrections == config.corrections:
            return config  # as for most of a large grid
        return replace(config, corrections=corrections)

    def save(self, store: Store) -> None:
        """Put in the store whatever the pinned configs refer to."""
        self.sources.save(store)

    def _once(self, read: Callable[[], T], *depends_on: object) -> T:
        memo = repr(depends_on)
        if memo not in self._results:
            self._results[memo] = read()
        return cast(T, self._results[memo])

    def _pin_classes(self, config: Config) -> Config:
        # A user's task is pinned with its objects, and a learner's game and channel were before.
        elsewhere = ("game.", "channel.") if config.parent else ("game.task",)
        for key, spec in user_classes(config).items():
            name = key.rpartition(".")[2]
            if not is_name(name):
                raise UserError(f"{key}: a name takes letters, digits and _, unlike {name!r}")
            if not key.startswith(elsewhere):
                config = with_values(config, {key: self.sources.pin(spec, key)})
        if config.agent.custom or config.agent.subclasses:
            roles = [role for role in ROLES if self._is_subclass(getattr(config.agent, role), role)]
            config = with_values(config, {"agent.subclasses": roles or None})
        return config

    def _is_subclass(self, spec: Spec | None, role: str) -> bool:
        """Return whether a user's agent extends ours. It is imported only if it may."""
        if spec is None:
            return False
        texts = spec["_target_"].encode(), *self.sources.files(spec["_source_"]).values()
        if not any(b"lewis_hydra" in bytes(text) for text in texts):
            return False
        bases = getattr(self._class(spec, f"agent.{role}"), "__mro__", ())
        return any(base.__module__.startswith("lewis_hydra.") for base in bases)

    def _class(self, spec: Spec, key: str) -> object:
        def imported() -> object:
            with (
                self.sources.in_temporary_store() as store,
                opened.as_planned(self.sources.files(spec["_source_"])),
                user_errors(key, spec),
            ):
                return find(spec, store)

        return self._once(imported, spec["_source_"], spec["_target_"])

    def _pin_objects(self, config: Config, stored: Config | None) -> Config:
        """Settle the game's sizes from its objects, from any source, and check their split."""
        game = config.game
        if game.i_att > 1 and not any((game.data, game.task, game.found, game.sample, game.values)):
            return config  # a plain grid has nothing to settle
        check_values(replace(config, game=replace(game, found=None)))
        if game.found and not stored and not self.sources.is_pinned([game.data, game.task]):
            raise UserError("game.found is filled in from game.data or game.task: leave it null")
        game = self._with_objects(game, stored.game if stored else game)
        if game.each_input_is_a_value and game.test_fraction == TEST_FRACTION:
            game = replace(game, test_fraction=0.0)
        config = replace(config, game=game)
        if not game.found and not _is_thin_sample(game):
            return config
        from lewis_hydra.game.objects import split_sizes
        from lewis_hydra.store.objects import arrays_of

        validate(config)  # before its objects are listed
        sizes = self._once(lambda: split_sizes(game, arrays_of(game, self.sources.files)), game)
        if game.found and "meanings" in game.found:
            return with_values(config, {"game.found.shares": sizes})
        return config

    def _with_objects(self, game: GameConfig, stored: GameConfig) -> GameConfig:
        """Fill in what is found in a file or in a user's task."""
        if game.task is not None and game.data is not None:
            raise UserError("game.data cannot be combined with game.task, which reads its own data")
        if game.task is not None:
            from lewis_hydra.user_code.games import pin_own_game

            depends_on = (game.task, game.i_att, game.i_val, game.split_seed, game.frequencies)
            keys = self._once(lambda: pin_own_game(game, self.sources), depends_on)
        elif game.data is None:
            keys = {"found": None}
        elif PINNED.fullmatch(game.data) and self.sources.is_pinned([game.data, game.found]):
            keys = {}
            if changed := _reading_changes(stored, game):
                raise UserError(f"to change game.{changed[0]}, give game.data=FILE again too")
        else:
            reading = [getattr(game, key) for key in ("data", "frequencies", *_READING)]
            keys = self._once(lambda: self._read_data(game), reading)
        game = replace(game, **keys)
        sizes = game.sizes or [game.n_features]
        return with_values(game, {"i_att": len(sizes), "i_val": max(sizes)} | keys)

    def _read_data(self, game: GameConfig) -> dict[str, Any]:
        """Return the keys that the file `game.data` settles."""
        from lewis_hydra.readers.objects import read_objects

        data = read_objects(game)
        found = data.found()
        found["read"] = data.account
        if data.names:
            found["names"] = f"names@{self.sources.add(data.names.files())}"
        name = f"{Path(str(game.data)).name}@{self.sources.add(data.files())}"
        keys = {"data": name, "found": found}
        if "frequencies" in data.arrays:
            keys["frequencies"] = "data"
        return keys

    def _pin_given(self, config: Config, stored: Config | None) -> Config:
        """Pin the languages and the starting weights."""
        pinned: dict[str, Any] = {}
        if config.language is not None:
            pinned["language"] = self._pin_language("language", config.language, config, stored)
        if config.training.stages:
            stages = [dict(stage) for stage in config.training.stages]
            for stage in stages:
                if "imitate" in stage:
                    stage["imitate"] = self._pin_language(
                        "imitate", stage["imitate"], config, stored
                    )
            pinned["training.stages"] = stages
        for role in ROLES:
            if source := getattr(config.agent, f"{role}_from"):
                pinned[f"agent.{role}_from"] = self._pin_weights(role, source, config, stored)
        return with_values(config, pinned)

    def _pin_language(self, key: str, source: str, config: Config, stored: Config | None) -> str:
        """Pin a language as a table with a row for each of this game's objects."""

        from lewis_hydra.user_code.given import language_fits, pin_language

        def read(file: str, fitted_to: Config) -> str:
            depends_on = (key, file, fitted_to.game, fitted_to.channel)
            return self._once(lambda: pin_language(file, fitted_to, self.sources), depends_on)

        validate(config)  # before its objects are listed
        stored = stored or config
        with naming(f"{key}={source}"):
            if not self.sources.is_pinned(source):
                return read(source, config)
            if language_fits(source, config, stored, self.sources):
                return source
        file = source.rpartition("@")[0]
        unchanged = False
        with suppress(UserError, OSError):
            unchanged = read(file, stored) == source
        if not unchanged:
            raise UserError(f"{file} was read for other inputs or messages: give {key}=FILE again")
        return self._pin_language(key, file, config, None)

    def _pin_weights(self, role: str, source: str, config: Config, stored: Config | None) -> str:
        """Pin the weights that an agent starts from, if they suit this game's objects."""
        from lewis_hydra.user_code.given import find_run, pin_weights
        from lewis_hydra.user_code.weights import SeenObjects, check_weights, check_without_origin

        def checked() -> str:
            ours = SeenObjects(config.game, self.sources.files)
            if not self.sources.is_pinned(source):
                folder = find_run(source, self.store)
                pinned = self._once(lambda: pin_weights(folder, role, self.sources), role, source)
                check_weights(role, ours, folder)
                return pinned
            origin = source.rpartition("@")[0]
            if folders := self.store.matches(origin):
                check_weights(role, ours, folders[0])
            elif stored:
                check_without_origin(role, ours, SeenObjects(stored.game, ours.read), origin)
            return source

        validate(config)  # before its objects are listed
        with naming(f"agent.{role}_from={source}"):
            return self._once(checked, role, source, config.game, stored and stored.game)

    def _pin_turns(self, config: Config) -> Config:
        """Record who says what in a dialogue."""
        try_dialogue = self.try_dialogue
        if not (try_dialogue and config.agent.dialogue and _will_train(config)):
            return config

        def keys() -> dict[str, Any]:
            with self.sources.in_temporary_store() as store:
                return try_dialogue(config, store)

        return with_values(config, self._once(keys, config.agent, config.game, config.channel))

    def _pin_opened_files(self, config: Config) -> Config:
        """Add to each class's source the files that it reads."""
        specs = user_classes(config)
        rehearse = self.rehearse
        if rehearse is None or not any(opened.may_read(s, self.sources) for s in specs.values()):
            return config
        if not _will_train(config):
            return config
        sizes = (config.game.sizes, config.channel.c_voc, config.channel.c_len)  # which classes get
        found = partial(opened.with_opened_files, config, self.sources, rehearse)
        return with_values(config, self._once(found, specs, sizes, config.is_learner))


def _will_train(config: Config) -> bool:
    """Return whether a config is neither refused nor skipped."""
    try:
        validate(config)
        check_playable(config)
    except UserError:
        return False
    return True


def _reading_changes(stored: GameConfig, game: GameConfig) -> list[str]:
    """Return the changed keys on which the objects that were read from `game.data` depend."""
    # With uniform frequencies, the file is known to have none of its own.
    keys = _READING if stored.frequencies == "uniform" else (*_READING, "frequencies")
    return [key for key in keys if getattr(stored, key) != getattr(game, key)]


def _is_thin_sample(game: GameConfig) -> bool:
    """Return whether a sample's values may be too rare for the default split.

    `check_playable` checks the other splits.
    """
    default = game.test_fraction == TEST_FRACTION and not game.validation_fraction
    return bool(game.sample) and default and game.n_train < sum(game.sizes)
