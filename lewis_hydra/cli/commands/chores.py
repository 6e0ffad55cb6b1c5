"""The commands that change a store: `remove`, `restore`, `trash`, `merge` and `cancel`."""

import sys
from argparse import Namespace

from lewis_hydra.cli.options import FORMAT, OUTPUTS, SELECTION, Option, names_option, select, takes
from lewis_hydra.cli.terminal import confirm, print_table
from lewis_hydra.errors import UserError
from lewis_hydra.launching.slurm import submit
from lewis_hydra.store import RunFolder, Store, trash
from lewis_hydra.store.files import Json
from lewis_hydra.store.merge import LEFT_OUT, merge
from lewis_hydra.store.root import folders_in
from lewis_hydra.streams import say
from lewis_hydra.tables import plural, printable

_LISTED = 20
_TRASH_COLUMNS = ("entry", "run_id", "finished", "megabytes", "folder")

_YES = Option(
    "--yes",
    "-y",
    action="store_true",
    help="Goes ahead without asking. Without a terminal, it is required.",
)
_RUN_OPTIONS = (
    OUTPUTS,
    *SELECTION,
    names_option(
        "--run", "ID,...", help="Keeps the runs with these ids. The start of an id will do."
    ),
    _YES,
)


def _chosen_runs(store: Store, destination: Store, arguments: Namespace) -> list[RunFolder]:
    """Find the runs that fit every option. `--run` alone also finds one with a damaged config."""
    filtering = arguments.where or arguments.sweep
    if not (filtering or arguments.run):
        raise UserError("say which runs, with --sweep NAME, --where KEY=VALUE or --run ID")
    folders = {} if arguments.run else store.folders()
    for run in arguments.run:
        if not store.matches(run) and destination.matches(run):
            say(f"{run} is in {destination.where} already")
        else:
            folder = store.find(run)
            folders[folder.run_id] = folder
    if filtering:
        fitting = {row["run_id"] for row in select(store, arguments)}
        folders = {run: folder for run, folder in folders.items() if run in fitting}
    if not folders:
        raise UserError(f"no run in {store.where} matches")
    return list(folders.values())


def _folder_names(folders: list[RunFolder]) -> str:
    more = [f"and {len(folders) - _LISTED} more"] if len(folders) > _LISTED else []
    return "\n".join([*(printable(folder.path.name) for folder in folders[:_LISTED]), *more])


@takes(
    *_RUN_OPTIONS,
    Option(
        "--learners",
        choices=("remove", "keep"),
        metavar="WHAT",
        help="""
        What becomes of the learners whose parents these runs are. It is required if there are any.
        """,
    ),
)
def run_remove(arguments: Namespace) -> None:
    """Moves runs to the trash, from which `restore` brings them back. It takes the runs that fit
    every one of `--sweep`, `--where` and `--run`, lists them, and asks. If one of them or of their
    learners is queued or running, nothing moves. A run leaves every sweep that it is in. Each moves
    by one rename, so after a kill the same command finishes the rest.
    """
    store = Store.existing(arguments.outputs)
    folders = _chosen_runs(store, trash.Trash(store.root), arguments)
    learners = trash.learners_of(store, {folder.run_id for folder in folders})
    trash.refuse_live(store, [*folders, *learners])
    if learners and not arguments.learners:
        raise UserError(
            f"{plural(len(learners), 'learner')} would be left without a parent "
            f"({trash.list_ids(learners)}): add --learners remove, or --learners keep"
        )
    if arguments.learners == "remove":
        folders = learners + folders  # first, so that a kill leaves none without its parent
    say(_folder_names(folders))
    confirm(f"move {plural(len(folders), 'run')} to the trash", yes=arguments.yes)
    trash.discard(store, folders, "removed")
    say(f"moved {plural(len(folders), 'run')} to the trash: `lewis-hydra restore` undoes that")


@takes(
    *_RUN_OPTIONS,
    Option(
        "--from",
        dest="entry",
        metavar="ENTRY",
        help="Takes the copies in this entry of `trash`, in place of the newest.",
    ),
    Option(
        "--replace",
        action="store_true",
        help="""
        Also restores runs that the store has again, as after `redo=true`. The two copies change
        places.
        """,
    ),
)
def run_restore(arguments: Namespace) -> None:
    """Brings runs back from the trash. It takes the newest copy of each run that fits every one of
    `--sweep`, `--where` and `--run`.
    """
    store = Store.existing(arguments.outputs)
    trashed = trash.Trash(store.root, arguments.entry)
    if arguments.entry is not None and not trashed.entries():
        raise UserError(f"the trash has no entry {arguments.entry!r}: see `lewis-hydra trash`")
    folders = _chosen_runs(trashed, store, arguments)
    present = store.folders()
    again = [folder for folder in folders if folder.run_id in present]
    if again and arguments.replace:
        say(_folder_names(again))
        confirm(f"move the store's own {plural(len(again), 'run')} to the trash", yes=arguments.yes)
    elif again:
        ids = trash.list_ids(again)
        left = f"the store has {ids} again: --replace swaps that for the trashed copy"
        if len(again) == len(folders):
            raise UserError(left)
        say(left)
        folders = [folder for folder in folders if folder.run_id not in present]
    restore = trash.restore if arguments.entry else trash.restore_newest
    restore(store, folders)
    say(f"restored {plural(len(folders), 'run')}")

    missing = trash.Trash(store.root).folders().keys() - store.folders().keys()
    restored = {folder.run_id for folder in folders}
    if orphans := [f for f in trash.learners_of(store, missing) if f.run_id in restored]:
        say(f"the parent of {trash.list_ids(orphans)} is still in the trash")


@takes(
    OUTPUTS,
    FORMAT,
    Option(
        "--empty",
        action="store_true",
        help="Deletes all of the trash for good. Nothing else ever deletes a run.",
    ),
    _YES,
)
def run_trash(arguments: Namespace) -> None:
    """Lists the trash by entry. An entry is named by its time in UTC, and by whether its runs were
    `removed`, `redone`, `replaced` or `damaged`. If the store's `runs` is a link to another file
    system, the trash lies there too, in `runs/.trash`.
    """
    store = Store.existing(arguments.outputs)
    entries = trash.Trash(store.root).entries()
    rows = [_trash_row(folder) for entry in entries for folder in folders_in(entry).values()]
    total = f"{plural(len(rows), 'run')} ({sum(row['megabytes'] for row in rows):.1f} MB)"
    if arguments.empty:
        confirm(f"delete {total} for good", yes=arguments.yes or not rows)
        trash.empty(store, entries)
        say(f"deleted {total}")
        return
    print_table(rows, arguments.format, _TRASH_COLUMNS)
    say(f"{total} in the trash")


def _trash_row(folder: RunFolder) -> Json:
    size = sum(path.lstat().st_size for path in folder.path.rglob("*"))
    finished = (folder.path / "result.json").exists()
    values = folder.path.parent.name, folder.run_id, finished, size / 1e6, folder.path.name
    return dict(zip(_TRASH_COLUMNS, values, strict=True))


@takes(Option("source", help="The other store, which is only read."), OUTPUTS)
def run_merge(arguments: Namespace) -> None:
    """Copies in the runs, sweeps, code and data of another store. When both stores have a run,
    yours is kept, unless theirs is finished and yours is unfinished or damaged. Then yours goes to
    the trash.

    It leaves out a run that is damaged, queued or running, or holds a symbolic link, and a learner
    whose parent speaks another language in your store. It names those, and exits with 1. Resuming a
    merged run that has its own classes executes your colleague's code.
    """
    source = Store.existing(arguments.source)
    store = Store.at(arguments.outputs)
    if not source.runs.is_dir():
        raise UserError(f"{source.root} is not a store: it has no runs/")
    if source == store:
        raise UserError(f"{store.root} cannot be merged into itself")
    outcomes = merge(source, store)
    tally = "; ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    say(f"{plural(outcomes.total(), 'run')} in {source.root}{': ' if outcomes else ''}{tally}")
    if outcomes[LEFT_OUT]:
        sys.exit(1)


@takes(OUTPUTS)
def run_cancel(arguments: Namespace) -> None:
    """Cancels this store's SLURM jobs, and no others. Their runs save and become `interrupted`, so
    that the next launch resumes them.
    """
    say(f"cancelled {plural(len(submit.cancel(Store.existing(arguments.outputs))), 'job')}")
