"""Find the damage in a stored run, and repair it when the run is launched again."""

from typing import NamedTuple

from lewis_hydra.config import Config
from lewis_hydra.store.claims import LIVE, had_finished, latest_claim, run_state
from lewis_hydra.store.files import DamagedError, set_aside
from lewis_hydra.store.folder import RunFolder
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.store.root import Store
from lewis_hydra.store.trash import discard


class Diagnosis(NamedTuple):
    """A stored run's state, and any damage to it."""

    state: str  # once it is repaired: `new` if it is trained from the start
    damage: str | None = None  # for the user: which file, and what a launch does about it


def examine(folder: RunFolder, live_owners: LiveOwners) -> Diagnosis:
    """Find a run's state and any damage.

    This is quick, as it reads only files that look changed.
    """
    result = folder.result()
    state = "done" if result else run_state(folder, live_owners)
    if state in LIVE:
        return Diagnosis(state)
    try:
        if result:
            folder.check_files(result)
        elif state != "done" and had_finished(folder):
            raise DamagedError(folder.path / "result.json")
        if result or latest_claim(folder).number:
            folder.setting()
    except DamagedError as error:
        if error.path.name == "config.json":
            state = "interrupted" if state == "unstarted" else state
            return Diagnosis(state, f"{error.path} {error.problem}: it is written again")
        action = "the run is trained again, and its folder goes to the trash"
        return Diagnosis("new", f"{error.path} {error.problem}: {action}")
    return Diagnosis("new" if state == "unstarted" else state)


def repair(store: Store, folder: RunFolder, config: Config) -> None:
    """Do what `examine` announced. It looks again, as another launch may have been quicker."""
    diagnosis = examine(folder, LiveOwners(store))
    if diagnosis.damage and diagnosis.state == "new":
        discard(store, [folder], "damaged")
    elif diagnosis.damage:
        provenance = (folder.result() or {}).get("provenance", {})
        set_aside(folder.path / "config.json")
        folder.write_config(config, {key: provenance.get(key) for key in ("lewis_hydra", "commit")})
