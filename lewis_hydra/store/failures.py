"""Say why runs did not finish: what they raised, or how their SLURM job ended."""

from collections.abc import Iterator, Sequence

from lewis_hydra.store import slurm
from lewis_hydra.store.claims import UNFINISHED, latest_claim
from lewis_hydra.store.files import Json, read_bytes
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.store.root import Store
from lewis_hydra.tables import plural, printable

_LOG_LINES = 4


def describe_failures(
    store: Store, rows: Sequence[Json], live_owners: LiveOwners | None = None
) -> list[str]:
    """Return lines on why these runs failed or were left unfinished, and on where to read more."""
    unfinished = [row for row in rows if row["status"] in UNFINISHED]
    folders = store.folders() if unfinished else {}
    live_owners = live_owners or LiveOwners(store)
    lines = []
    left_by: list[str] = []  # the SLURM job of each run that has no reason of its own
    for row in unfinished:
        folder = folders.get(row["run_id"])
        if folder is None:
            lines.append(f"{row['status']}: {row['run_id']}: its folder was deleted or damaged")
            continue
        name = latest_claim(folder).record.get("owner", "")
        owner = live_owners.record(name) or {}
        if row["reason"]:
            lines.append(f"{row['status']}: {folder.path.name}: {row['reason']}")
            if folder.traceback_file.exists():
                lines.append(f"  traceback: {folder.traceback_file}")
            if owner.get("log"):
                lines.append(f"  log: {owner['log']}")
        elif owner.get("slurm_job"):
            left_by.append(name)
    lines += _ended_jobs(left_by, live_owners)
    return list(map(printable, lines))


def _ended_jobs(left_by: list[str], live_owners: LiveOwners) -> Iterator[str]:
    """Describe the jobs that left runs behind. Those of one array that ended alike go together."""
    groups: dict[tuple[str, str | None], list[Json]] = {}
    for name, ending in zip(left_by, live_owners.endings(left_by), strict=True):
        owner = live_owners.record(name) or {}
        groups.setdefault((slurm.array_of(owner["slurm_job"]), ending), []).append(owner)
    for (array, ending), owners in groups.items():
        how = f" ({ending})" if ending else ""
        yield f"SLURM job {array} ended{how}, and left {plural(len(owners), 'run')} unfinished"
        if ending != "CANCELLED":
            yield from describe_log(owners[0]["log"])


def describe_log(log_file: str) -> list[str]:
    """Return lines that name a job's log and quote its end."""
    content = read_bytes(log_file)
    if content is None:
        advice = "Unless the job was cancelled, the nodes cannot reach the store"
        return [f"  log: {log_file} was never written. {advice}"]
    last = content.decode(errors="replace").strip().splitlines()[-_LOG_LINES:]
    return [f"  log: {log_file}", *(f"    {line}" for line in last)]
