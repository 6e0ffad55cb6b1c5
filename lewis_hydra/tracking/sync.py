"""Upload from the store whatever W&B lacks."""

from collections.abc import Iterator

from lewis_hydra.errors import UserError
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.claims import LIVE, run_state
from lewis_hydra.store.owners import Census
from lewis_hydra.tracking.client import Upload, is_uploaded, online, require_api_key


def sync(store: Store, project: str | None, entity: str | None) -> Iterator[tuple[RunFolder, str]]:
    """Yields each run that has a history, with what became of it."""
    require_api_key()
    census = Census(store)
    for folder in store.folders().values():
        if not folder.history():
            continue
        options = online(folder.config().wandb, project=project, entity=entity)
        state = run_state(folder, census)
        if state in LIVE:
            yield folder, "still training"
        elif is_uploaded(folder, options):
            yield folder, "up to date"
        else:
            try:
                Upload(store, folder, options).finish(failed=state == "failed")
            except Exception as error:
                raise UserError(
                    f"W&B did not take run {folder.run_id}: {error}\n"
                    "Run `lewis-hydra sync` again to continue from there."
                ) from None
            yield folder, "uploaded"
