"""Describe a launch's plan."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from lewis_hydra.config import Config, label
from lewis_hydra.config.game import GameConfig
from lewis_hydra.config.identity import once_per_setting
from lewis_hydra.engines.table import ENGINES, choose_engine
from lewis_hydra.launching.plan import Plan, PlannedRun, distinct
from lewis_hydra.launching.slots import may_use_gpu
from lewis_hydra.store.budgets import CappedRuns
from lewis_hydra.tables import as_typed, by_value, plural, printable

_STATE_WORDS = {
    "new": "new",
    "done": "done",
    "skipped": "skipped",
    "redo": "to redo",
    "interrupted": "to resume",
    "failed": "to retry",
    "live": "queued or running",
}
_LINES_SHOWN = 12
_VALUES_SHOWN = 10


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def describe_plan(plan: Plan) -> Iterator[str]:
    """Say how many runs are in each state, what varies, what was read, and what is skipped."""
    counts = plan.counts
    parts = [
        f"{counts[state]} {words}"
        for state, words in _STATE_WORDS.items()
        if counts[state] or state in ("new", "done", "skipped")
    ]
    dropped = f" ({plural(plan.duplicates, 'duplicate')} dropped)" if plan.duplicates else ""
    yield f"{plural(len(plan.runs), 'run')}{dropped}: {', '.join(parts)}"
    for key, values in plan.varying.items():
        yield f"  {key}: {some_values(values)}"
    readings = (_describe_data(run.config.game) for run in plan.runs if run.config.game.data)
    yield from first_lines(distinct(readings), "readings of game.data")
    reasons = Counter(f"{label(run.config)}: {run.reason}" for run in plan.runs if run.reason)
    skipped = [f"skipped {count} of {why}" for why, count in reasons.items()]
    yield from first_lines(skipped, "skipped settings")
    yield from first_lines([run.damage for run in plan.runs if run.damage], "damaged runs")
    for name, count in Counter(name for run in plan.runs for name in run.outdated).items():
        yield (
            f"  {plural(count, 'stored result')} will go to the trash and be trained again, "
            f"for the correction `{name}` in the changelog"
        )
    if counts["new"] and plan.store.runs.is_dir():
        capped = CappedRuns(plan.store)
        starts = (capped.before(run.config) for run in plan.runs if run.state == "new")
        if continued := sum(start is not None and not start.obstacle for start in starts):
            yield f"  {continued} of the new continue from capped runs"


def _describe_data(game: GameConfig) -> str:
    shares = {"train": game.n_train, "validation": game.n_validation, "test": game.n_test}
    sizes = shares | (game.given_split or {})
    splits = ", ".join(f"{size:,} {name}" for name, size in sizes.items() if size)
    read = (game.found and game.found.get("read")) or plural(game.n_inputs, "object")
    topsim = "; topsim by cosine distance" * game.has_features
    return printable(f"{str(game.data).rpartition('@')[0]}: {read}; {splits}{topsim}")


def describe_engines(plan: Plan, *, gpus: bool) -> Iterator[str]:
    """Say which engine plays the runs, and why, if that is not the fastest one."""

    def describe(config: Config) -> str:
        device = "cuda" if gpus and may_use_gpu(config) else "cpu"
        fastest = next(name for name, entry in ENGINES.items() if device in entry.devices)
        engine = choose_engine(config, device)
        if engine == fastest or config.training.path != "auto":
            return engine
        declined = ", ".join(dict.fromkeys(ENGINES[fastest].declines(config)))
        return f"{engine}, since {fastest} cannot play {declined}"

    engines = Counter(once_per_setting(describe, (run.config for run in plan.to_run)))
    for engine, runs in engines.items():
        share = f" for {plural(runs, 'run')}" if len(engines) > 1 else ""
        yield f"engine{share}: {engine}"


def run_name(run: PlannedRun, plan: Plan) -> str:
    """Name a run by the keys that tell it from the others of its launch."""
    words = [f"{key}={_short(run.choices[key])}" for key in plan.varying if key in run.choices]
    return " ".join(words) or run.folder.path.name.rpartition("-")[0]


def some_values(values: list[Any]) -> str:
    """List values in order. Of many, only the first few and the last are shown."""
    texts = [_short(value) for value in sorted(values, key=by_value)]
    if len(texts) <= _VALUES_SHOWN:
        return ", ".join(texts)
    return f"{', '.join(texts[:3])}, ..., {texts[-1]} ({len(texts):,} values)"


def _short(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else printable(as_typed(value))


def first_lines(lines: list[str], others: str, most: int = _LINES_SHOWN) -> Iterator[str]:
    """Indent the first few lines, and say how many `others` there are."""
    yield from (f"  {line}" for line in lines[:most])
    if len(lines) > most:
        yield f"  and {len(lines) - most} more {others}"
