"""Write the folder of `lewis-hydra export`."""

import logging
import shlex
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from msgspec import to_builtins

from lewis_hydra.analysis.records import all_columns
from lewis_hydra.analysis.rows import result_rows
from lewis_hydra.config import Config, ids_by_seed
from lewis_hydra.config.corrections import corrections_for
from lewis_hydra.config.game import READING_KEYS, SPLITS
from lewis_hydra.config.keys import with_values
from lewis_hydra.config.parts import user_classes
from lewis_hydra.config.validation import normalised
from lewis_hydra.errors import UserError
from lewis_hydra.export.anonymity import Anonymity
from lewis_hydra.export.experiment import experiment_files, experiment_name
from lewis_hydra.launching.hydra.command import Command
from lewis_hydra.launching.hydra.composition import Composer
from lewis_hydra.launching.hydra.errors import plain_errors
from lewis_hydra.launching.hydra.expansion import expand
from lewis_hydra.launching.interpolations import interpolations_of
from lewis_hydra.launching.requested import value_at
from lewis_hydra.metrics import registry
from lewis_hydra.store import RunFolder, Store, formats
from lewis_hydra.store.code import as_stand_in, digests_in, load_files
from lewis_hydra.store.files import Content, Json
from lewis_hydra.store.sweeps import Sweep, find_sweep, folders_of
from lewis_hydra.tables import as_csv, plural

log = logging.getLogger(__name__)

# All that is taken from a result's provenance.
_VERSIONS = ("lewis_hydra", "commit", "python", "torch", "numpy", "numba", "packages")
_HARDWARE = ("device", "precision", "path", "threads")

_README = """\
# {name}

{runs} of a Lewis signalling game, trained with lewis_hydra. With that installed, run this
command in this folder to train them again. They go to a new folder, `outputs`.

    {command}

Each run gets the id that it has here, and with the same kind of CPU and the same versions, the
same scores. Other hardware rounds differently, and so finds other languages.

| Path | Holds |
|---|---|
| `experiment/{name}.yaml` | The settings and their seeds, then the keys that they share |
| `results.csv` | A row for each run, which `lewis-hydra report --csv results.csv` reads |
| `history.csv` | A row for each evaluation of each run |
| `languages/` | Each finished run's messages, which `lewis-hydra score` reads |
| `versions.csv` | The versions and the hardware of each finished run |
{optional}
## Versions

{versions}
"""
_OPTIONAL = {
    "variant/": "Further keys of the settings that name one of these files",
    "code/": "The study's own code, data and starting weights, by the digests in the configs",
}


def export(store: Store, sweep_name: str, target: Path, allowed: list[str]) -> tuple[int, str]:
    """Write the folder whole or not at all. Return how many runs, and the experiment's name."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UserError(f"{target} exists already: name a new folder, or an empty one")
    sweep = find_sweep(store, sweep_name)
    folders = _runs_with_parents(store, sweep)
    name = experiment_name(sweep.name)
    anonymity = Anonymity(store, folders, allowed)
    anonymity.check("the sweep's name", name)
    configs = [_with_later_metrics(folder) for folder in folders]
    for folder, config in zip(folders, configs, strict=True):
        for key, words in _user_words(config).items():
            anonymity.check(f"{key} of run {folder.run_id}", repr(words))
    configs = [_with_reading_redacted(config, anonymity) for config in configs]
    texts = experiment_files(name, configs, interpolations_of(sweep, configs))
    texts |= _tables(store, folders)
    for given in {given for config in configs for given in _given_files(config)}:
        redacted = anonymity.redacted(given)
        texts = {path: text.replace(given, redacted) for path, text in texts.items()}
    files = dict(_user_files(store, configs, anonymity))
    texts["README.md"] = _readme(name, folders, [*texts, *files])
    texts |= _languages(folders)
    for path, text in texts.items():
        anonymity.check(path, text, names=False)
        files[path] = text.encode()

    _write(files, target.resolve(), lambda draft: _check_ids(draft, name, folders))
    return len(folders), name


def _write(files: dict[str, Content], target: Path, check: Callable[[Path], None]) -> None:
    """Write the files beside the target, check them there, and rename their folder.

    A kill leaves that folder in plain sight, and the next export to this target replaces it.
    """
    draft = target.with_name(f"{target.name}.unfinished-export")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        for path, content in files.items():
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            (draft / path).write_bytes(content)
        check(draft)
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def launch_command(folder: str, name: str) -> str:
    return f"lewis-hydra launch -m --config-dir {shlex.quote(folder)} experiment={name}"


def _runs_with_parents(store: Store, sweep: Sweep) -> list[RunFolder]:
    """List the sweep's runs that the store still has, each after the runs that it starts from."""
    stored = store.folders()
    chosen: dict[str, RunFolder] = {}

    def choose(run: str) -> None:
        config = stored[run].config()
        for source in (given.rpartition("@")[0] for given in _given_files(config)):
            if source in stored and source not in (*chosen, run):  # it gave this run its weights
                choose(source)
        if parent := config.parent:
            if parent not in stored:
                raise UserError(f"run {run} learnt from {parent}, which is no longer in the store")
            choose(parent)
        chosen[run] = stored[run]

    for folder in folders_of(store, sweep):
        choose(folder.run_id)
    if not chosen:
        raise UserError(f"every run of the sweep {sweep.name!r} was removed")
    return list(chosen.values())


def _given_files(config: Config) -> list[str]:
    """List a run's data, languages and weights as NAME@DIGEST. Only the digest is in the id."""
    imitated = (stage.get("imitate") for stage in config.training.stages or ())
    weights = config.agent.sender_from, config.agent.receiver_from
    return [*filter(None, (config.game.data, config.language, *imitated, *weights))]


def _user_words(config: Config) -> dict[str, object]:
    """Collect the parts of a config that the user has named, by what a message calls each."""
    stages = [stage.get("name") for stage in config.training.stages or ()]
    classes = {key: (key.rpartition(".")[2], spec) for key, spec in user_classes(config).items()}
    splits = config.game.splits[len(SPLITS) :]
    columns = {f"game.{key}": getattr(config.game, key) for key in READING_KEYS}
    return {"recipe": config.recipe, "a stage": stages, "a split": splits, **columns, **classes}


def _with_reading_redacted(config: Config, anonymity: Anonymity) -> Config:
    """Redact the plan's line on how the data was read, which names even its unused columns."""
    if line := value_at(config, "game.found.read"):
        return with_values(config, {"game.found.read": anonymity.redacted(line)})
    return config


def _with_later_metrics(folder: RunFolder) -> Config:
    """Return a run's config, with any metrics that `rescore` or a later launch has added."""
    config = folder.config()
    result = folder.result() or {}
    scored = [name for name in registry.expand([*registry.REGISTRY]) if name in result]
    extra = config.metrics.extra | folder.metric_specs(result)
    metrics = replace(config.metrics, extra=extra, more=scored or config.metrics.more)
    return replace(config, metrics=metrics)


def _user_files(
    store: Store, configs: list[Config], anonymity: Anonymity
) -> Iterator[tuple[str, Content]]:
    for digest in sorted(set(digests_in(to_builtins(configs)))):
        files = load_files(store, digest)
        anonymity.check(f"a file name in {store.code / digest}", " ".join(files))
        cleaned = {n: anonymity.cleaned(str(store.code / digest / n), c) for n, c in files.items()}
        for name, content in (files if cleaned == files else as_stand_in(cleaned, digest)).items():
            yield f"code/{digest}/{name}", content


def _tables(store: Store, folders: list[RunFolder]) -> dict[str, str]:
    rows = result_rows(store, {folder.run_id for folder in folders})
    if unfinished := sum(row["status"] not in ("done", "skipped") for row in rows):
        log.warning("the export lists %s without a result", plural(unfinished, "unfinished run"))
    history = [{"run_id": f.run_id} | row for f in folders for row in f.history()]
    # Why a run failed can name anything on this machine.
    results = as_csv([row | {"reason": None} for row in rows], all_columns(rows))
    versions = _csv(_versions(folders))
    return {"results.csv": results, "history.csv": _csv(history), "versions.csv": versions}


def _languages(folders: list[RunFolder]) -> dict[str, str]:
    return {
        f"languages/{folder.path.name}/{name}": folder.read(name, result).decode()
        for folder in folders
        if (result := folder.result())
        for name in formats.checksums(result)
        if name.startswith("language")
    }


def _versions(folders: list[RunFolder]) -> list[Json]:
    rows = []
    for folder in folders:
        if provenance := (folder.result() or {}).get("provenance"):
            row = {key: provenance.get(key) for key in (*_VERSIONS, *_HARDWARE)}
            commit = row["commit"] or ""
            packages = row.pop("packages") or {}
            row["commit"] = commit[:12] + commit[40:]  # a whole one would look like a key
            rows.append({"run_id": folder.run_id} | packages | row)
    return rows


def _readme(name: str, folders: list[RunFolder], paths: list[str]) -> str:
    used: dict[str, set[str]] = {}
    for row in _versions(folders):
        for key in row.keys() - {"run_id", *_HARDWARE}:
            used.setdefault(key, set()).add(row[key] or "unknown")
    present = [part for part in _OPTIONAL if any(path.startswith(part) for path in paths)]
    return _README.format(
        name=name,
        runs=plural(len(folders), "run"),
        command=launch_command(".", name),
        optional="".join(f"| `{part}` | {_OPTIONAL[part]} |\n" for part in present),
        versions="\n".join(f"- {key} {', '.join(sorted(used[key]))}" for key in sorted(used)),
    )


def _csv(rows: list[Json]) -> str:
    return as_csv(rows, list(dict.fromkeys(key for row in rows for key in row)) or ["run_id"])


def _check_ids(folder: Path, name: str, runs: list[RunFolder]) -> None:
    """Refuse an experiment that would not give these runs. None of the user's code is run."""
    with plain_errors():
        composer = Composer(Command([f"experiment={name}"], True, folder))
        requests = expand(composer, composer.words, Store(folder))
    planned: set[str] = set()
    for request in requests:
        config = request.config
        id_of = ids_by_seed(replace(normalised(config), corrections=corrections_for(config)))
        planned.update(map(id_of, request.seeds or [config.seed]))
    if lost := [run.run_id for run in runs if run.run_id not in planned]:
        raise UserError(
            f"nothing was exported: this version would not train {plural(len(lost), 'run')} "
            f"again under the same id, such as {lost[0]}. Launch the sweep again under a new name"
        )
