"""Get Receiver's guesses for a finished run, which early releases did not store."""

from lewis_hydra.config.parts import user_classes
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.files import Json
from lewis_hydra.store.languages import stored_guesses


def guesses_of(store: Store, folder: RunFolder, *, trust_code: bool = False) -> Json | None:
    """Read the guesses, or play the run again. Return None if that needs code without trust."""
    stored = stored_guesses(folder)
    own_code = any(not key.startswith("metrics.") for key in user_classes(folder.config()))
    if stored is not None or (own_code and not trust_code):
        return stored
    from lewis_hydra.runner.assembly import replayed_guesses  # and so torch

    return replayed_guesses(store, folder)
