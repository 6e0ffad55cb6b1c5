"""report and show."""

from argparse import Namespace
from pathlib import Path

from lewis_hydra.cli.store import filtered
from lewis_hydra.cli.terminal import print_table
from lewis_hydra.errors import UserError
from lewis_hydra.report.inspection import inspect_language
from lewis_hydra.report.study import Study, read_results
from lewis_hydra.store import Store
from lewis_hydra.store.owners import Census
from lewis_hydra.store.results import METRICS, result_row, result_rows


def report(arguments: Namespace) -> None:
    from lewis_hydra.report.page import write_report  # `show` can do without Matplotlib

    outputs = Path(arguments.outputs)
    if outputs.is_file():
        arguments.csv, outputs = [outputs], outputs.parent
    if arguments.csv:
        rows, folders = read_results([Path(file) for file in arguments.csv]), {}
    else:
        store = Store.existing(outputs)
        rows, folders = result_rows(store), store.folders()
    study = Study(filtered(rows, arguments.where), folders)
    print(write_report(study, Path(arguments.to or outputs / "report")))


def show(arguments: Namespace) -> None:
    given = Path(arguments.run)
    is_folder = (given / "config.json").is_file()
    store = Store.existing(given.resolve().parent.parent if is_folder else arguments.outputs)
    folder = store.find(given.resolve().name if is_folder else arguments.run)
    row = result_row(folder, Census(store))
    if row["status"] != "done":
        raise UserError(f"run {folder.run_id} is {row['status']}, so it has no language yet")
    print(folder.path.name)
    columns = ("recipe", "converged", "steps", "train_acc", "test_acc", *METRICS)
    print_table([{column: row[column] for column in columns}])
    for table in inspect_language(folder, arguments.samples):
        print(f"\n{table.caption}")
        print_table(table.rows)
