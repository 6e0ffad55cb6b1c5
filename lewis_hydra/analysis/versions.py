"""Tell a reader which of the versions of their code is which."""

from lewis_hydra.analysis.grouping import partition
from lewis_hydra.analysis.records import Runs, all_columns
from lewis_hydra.store.versions import describe_versions


def version_notes(runs: Runs) -> list[str]:
    """Return a sentence for each class of which these stored runs have several versions."""
    store = runs[0].setting.store if runs else None
    notes = []
    for column in all_columns(runs):
        key = column.removesuffix("._source_")
        if store is None or key == column:
            continue
        for own in partition([run for run in runs if run.get(column)], key).values():
            versions: dict[str, list[str]] = {}
            for run in own:
                versions.setdefault(run[column], []).append(run["run_id"])
            if len(versions) > 1 and (described := describe_versions(store, versions)):
                notes.append(f"The versions of {key} are {described}.")
    return notes
