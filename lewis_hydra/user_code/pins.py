"""Tie a config to the user's code and data as they are at planning time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lewis_hydra.config import Config
from lewis_hydra.config.corrections import corrections_for
from lewis_hydra.config.keys import with_values
from lewis_hydra.config.parts import Spec, is_name, user_classes
from lewis_hydra.config.schema import READING_KEYS, TEST_FRACTION, GameConfig
from lewis_hydra.config.stages import ROLES
from lewis_hydra.config.validation import check_values, normalised, validate
from lewis_hydra.engines.table import BEYOND_COST
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import expand
from lewis_hydra.store import Store
from lewis_hydra.store.formats import Arrays
from lewis_hydra.user_code import given
from lewis_hydra.user_code.sources import Sources, find, user_errors

if TYPE_CHECKING:
    from lewis_hydra.store.objects import ObjectData


class Pins:
    """Names a user's code and data by their digests, and keeps copies of them for the store.

    To pin a config is to put these digests in it, along with what was found in the files. Each
    file is read once. NumPy is imported only for a user's data, and torch only for their classes.
    """

    def __init__(self, code_folders: list[Path], store: Store | None = None) -> None:
        self.sources, self.store = Sources(code_folders, store), store or Store(Path("outputs"))
        self._read: dict[str, Any] = {}  # by what it depends on

    def pin(self, config: Config) -> Config:
        """Return the config as it is hashed and stored. This writes nothing to the store."""
        expand(config.metrics.more)  # refuses an unknown metric
        config, data = self._pin_game(self._pin_classes(normalised(config)))
        config = self._pin_given(config, data)
        if (corrections := corrections_for(config)) == config.corrections:
            return config  # as for most of a large grid
        return replace(config, corrections=corrections)

    def save(self, store: Store) -> None:
        """Put in the store whatever the pinned configs refer to."""
        self.sources.save(store)

    def _once(self, read: Callable[[], Any], *depends_on: object) -> Any:
        if (memo := repr(depends_on)) not in self._read:
            self._read[memo] = read()
        return self._read[memo]

    def _pin_classes(self, config: Config) -> Config:
        # A user's task is pinned with its objects, and a learner's game and channel were before.
        elsewhere = ("game.", "channel.") if config.parent is not None else ("game.task",)
        for key, spec in user_classes(config).items():
            if not is_name(name := key.rpartition(".")[2]):
                raise UserError(f"{key}: a name takes letters, digits and _, unlike {name!r}")
            if not key.startswith(elsewhere):
                config = with_values(config, {key: self.sources.pin(spec, key)})
        if config.agent.custom or config.agent.subclasses:
            roles = [role for role in ROLES if self._is_subclass(getattr(config.agent, role), role)]
            config = with_values(config, {"agent.subclasses": roles or None})
        if config.methods or config.training.cost_only:
            names = [n for n, spec in (config.methods or {}).items() if self._only_costs(spec, n)]
            config = with_values(config, {"training.cost_only": names or None})
        return config

    def _is_subclass(self, spec: Spec | None, role: str) -> bool:
        """Return whether a user's agent extends ours.

        It is imported only if its source names us.
        """
        if spec is None:
            return False
        texts = spec["_target_"].encode(), *self.sources.copies[spec["_source_"]].values()
        if not any(b"lewis_hydra" in bytes(text) for text in texts):
            return False
        bases = getattr(self._class(spec, f"agent.{role}"), "__mro__", ())
        return any(base.__module__.startswith("lewis_hydra.") for base in bases)

    def _only_costs(self, spec: Spec, name: str) -> bool:
        """Return whether a method changes nothing but Sender's cost."""
        method = self._class(spec, f"methods.{name}")
        return isinstance(method, type) and not any(hasattr(method, m) for m in BEYOND_COST)

    def _class(self, spec: Spec, key: str) -> object:
        def imported() -> object:
            with self.sources.in_temporary_store() as store, user_errors(key, spec):
                return find(spec, store)

        return self._once(imported, spec["_source_"], spec["_target_"])

    def _pin_game(self, config: Config) -> "tuple[Config, ObjectData | None]":
        """Settle the game's sizes from its objects. Also return the objects, if they were read."""
        game, data = config.game, None
        plain = game.i_att > 1 and (game.values, game.data, game.task, game.found) == (None,) * 4
        # A learner has its parent's game, and a stored config its own, as they were pinned then.
        stored = game.found and game.data and self.sources.is_pinned([game.data, game.found])
        if stored or config.parent or (plain and not game.sample):
            return config, None
        check_values(replace(config, game=replace(game, found=None)))
        if game.found is not None and not (game.task or {}).get("_source_"):
            raise UserError("game.found is filled in from game.data or game.task: leave it null")
        if game.data is not None or game.task is not None:
            settled, data = self._read_objects(game)
            game = replace(game, **_sizes(settled["found"]) | settled)
        else:
            game = replace(game, i_att=len(game.sizes), i_val=max(game.sizes))
        if game.each_input_is_a_value and game.test_fraction == TEST_FRACTION:
            game = replace(game, test_fraction=0.0)
        config = replace(config, game=game)
        if (data or _is_thin_sample(game)) and not game.each_input_is_a_value:
            from lewis_hydra.game.objects import check_shares

            if not data:
                validate(config)  # before its objects are listed
            check_shares(game, data.arrays if data else {})
        return config, data

    def _read_objects(self, game: GameConfig) -> Any:
        """Return the keys that a file or a user's task settles, and its objects."""
        if game.task is None:
            reading = {key: getattr(game, key) for key in ("data", "frequencies", *READING_KEYS)}
            return self._once(partial(self._read_data, game), reading)
        if game.data is not None:
            raise UserError("game.data cannot be combined with game.task, which reads its own data")
        from lewis_hydra.user_code.games import pin_own_game

        read = partial(pin_own_game, game, self.sources)
        return self._once(read, game.task, game.i_att, game.i_val, game.split_seed)

    def _read_data(self, game: GameConfig) -> "tuple[dict[str, Any], ObjectData]":
        from lewis_hydra.readers.objects import read_objects

        data = read_objects(game)
        found = data.found() | {"read": data.account}
        if data.names:
            found["names"] = f"names@{self.sources.add(data.names.files())}"
        name = f"{Path(str(game.data)).name}@{self.sources.add(data.files())}"
        frequencies = {"frequencies": "data"} if "frequencies" in data.arrays else {}
        return {"data": name, "found": found, **frequencies}, data

    def _pin_given(self, config: Config, data: "ObjectData | None") -> Config:
        """Name the languages and the starting weights by their content."""

        def language(key: str, file: str) -> str:
            validate(config)  # before its objects are listed
            read = partial(given.language_table, file, config, data, self.store)
            return self._add_given(key, file, read, config.game, config.channel)

        pinned: dict[str, Any] = {}
        if config.language is not None:
            pinned["language"] = language("language", config.language)
        if config.training.stages:
            pinned["training.stages"] = stages = list(map(dict, config.training.stages))
            for stage in stages:
                if "imitate" in stage:
                    stage["imitate"] = language("imitate", stage["imitate"])
        for role in ROLES:
            if (run := getattr(config.agent, f"{role}_from")) is not None:
                read = partial(given.starting_weights, run, role, self.store)
                pinned[f"agent.{role}_from"] = self._add_given(f"agent.{role}_from", run, read)
        return with_values(config, pinned)

    def _add_given(
        self, key: str, source: str, read: Callable[[], tuple[str, Arrays]], *depends_on: object
    ) -> str:
        def pinned() -> str:
            name, arrays = read()
            return f"{name}@{self.sources.add(given.as_files(arrays))}"

        if self.sources.is_pinned(source):
            return source
        try:
            return str(self._once(pinned, key, source, depends_on))
        except UserError as error:
            raise UserError(f"{key}={source}: {str(error).removeprefix(f'{source}: ')}") from None


def _sizes(found: dict[str, Any]) -> dict[str, int]:
    values = found["values"] or [found["features"]]
    return {"i_att": len(values), "i_val": max(values)}


def _is_thin_sample(game: GameConfig) -> bool:
    """Return whether a sample's values may be too rare for the default split.

    `check_playable` checks the other splits.
    """
    default = game.test_fraction == TEST_FRACTION and not game.validation_fraction
    return bool(game.sample) and default and game.n_train < sum(game.sizes)
