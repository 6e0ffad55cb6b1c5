"""Tie a learner to its parent, and to the language that the parent now speaks."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

from lewis_hydra.config import Config
from lewis_hydra.errors import UserError
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.formats import checksum, checksums


class Parents:
    """Reads each parent of a launch once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._folders = cache(store.folders)
        self._parent = cache(self._read_parent)

    def pin(self, config: Config) -> Config:
        """Give a learner its parent's game, channel, full id and language."""
        if config.parent is None:
            return replace(config, parent_language=None) if config.parent_language else config
        run_id, parent, language = self._parent(config.parent)
        allowed = config.channel.allow_undersized or parent.channel.allow_undersized
        channel = replace(parent.channel, allow_undersized=allowed)
        return replace(
            config, parent=run_id, parent_language=language, game=parent.game, channel=channel
        )

    def _read_parent(self, run: str) -> tuple[str, Config, str | None]:
        folder = self._folders().get(run) or self.store.find(run)
        if folder.result() is None:
            raise UserError(f"parent={run} has not finished training")
        if folder.config().agent.dialogue:
            raise UserError(
                f"parent={run} has an agent.dialogue, in which an input's message depends on what "
                "else is said"
            )
        language = _language_of(folder)
        learnt = self._learnt_outside_the_id.get(folder.run_id)
        # While they all learnt this language, those learners are found, and new ones join them.
        as_before = learnt and learnt <= {language, None}
        return folder.run_id, folder.config(), None if as_before else language

    @cached_property
    def _learnt_outside_the_id(self) -> dict[str, set[str | None]]:
        """By parent, the languages of the stored learners whose ids hold none, as in 0.3.0."""
        learnt: dict[str, set[str | None]] = {}
        for folder in self._folders().values():
            with suppress(UserError):
                config = folder.setting()[0]
                if config.parent and not config.parent_language:
                    learnt.setdefault(config.parent, set()).add(_learnt_by(folder))
        return learnt


def parent_language(store: Store, config: Config) -> str | None:
    """Return a checksum of the language that a learner is about to learn from its parent."""
    if config.parent is None:
        return None
    language = _language_of(store.find(config.parent))
    if config.parent_language not in (None, language):
        raise UserError(f"parent={config.parent} has another language now: launch this run again")
    return language


def _language_of(parent: RunFolder) -> str:
    result = parent.final_result()
    names = sorted(name for name in checksums(result) if name.startswith("language"))
    return checksum(b"".join(parent.read(name, result) for name in names))


def _learnt_by(learner: RunFolder) -> str | None:
    """Return the checksum that a learner recorded, or None if it has not begun or recorded none."""
    if result := learner.result():
        record = result.get("provenance", {})
    else:
        _, record = learner.checkpoint() or (None, {})
    learnt: str | None = record.get("learnt")
    return learnt
