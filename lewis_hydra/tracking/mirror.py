"""Keep W&B up with the store: while a run trains, and afterwards with `sync`."""

import csv
import hashlib
import io
import json
import logging
import re
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from msgspec import Struct

from lewis_hydra.config import label, science, setting_id
from lewis_hydra.config.wandb import LONGEST_TAG, WandbConfig
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import EXTRA
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.claims import LIVE, run_state
from lewis_hydra.store.files import Json, read_record, token, write_json
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.tracking import client

log = logging.getLogger(__name__)

TABLE_ROWS = 10_000  # the most that W&B shows
POLL_SECONDS = 2
RETRY_AFTER_SECONDS = 600
NOT_UPLOADED = "not uploaded"
_CLIENT_START_SECONDS = 10  # importing wandb and starting its service, on a slow file system
# These leave out local paths and system statistics, even if the caller's own code started the
# client. They are private to it, and it refuses any that it lacks.
_PRIVATE_SETTINGS = {
    "x_disable_meta": True,
    "x_save_requirements": False,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
}
_PROGRAM = "lewis-hydra"  # or the client sends the path of the script
# A path that starts at a root, a home folder or a drive, and the name that it ends in.
_LOCAL_PATH = re.compile(r"(?:file:|/|~\w*/|[A-Za-z]:[\\/]).*?([^/\\]+)[/\\]*", re.S)


class _WandbFile(Struct):
    id: str
    sent: dict[str, str] = {}  # the `_version` that each destination has


def _destination(entity: str, project: str) -> str:
    return f"{client.base_url()}/{entity}/{project}"


def _without_paths(value: Any) -> Any:
    """Shorten each local path in a config, such as a class's folder, to its last name."""
    if isinstance(value, dict):
        return {key: _without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_paths, value))
    path = isinstance(value, str) and _LOCAL_PATH.fullmatch(value)
    return f".../{path[1]}" if path else value


def _record(folder: RunFolder) -> Json:
    """Read or create the run's wandb.json.

    Its id has a random suffix, as W&B never reuses that of a deleted run.
    """
    path = folder.path / "wandb.json"
    record = read_record(path, _WandbFile)
    if record is None:
        record = {"id": f"{folder.run_id}-{token()[:6]}"}
        write_json(path, record)
    return {"sent": {}} | record


def _version(folder: RunFolder, result: Json | None, state: str) -> str:
    """Return a hash that changes whenever there is more to upload, as after `rescore`."""
    content = result or [state == "failed", len(folder.history())]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _as_numbers(cells: tuple[str, ...]) -> list[Any]:
    """Turn a column of a language file into numbers, unless it has a user's words."""
    is_number = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+][0-9]+)?").fullmatch
    return [*map(json.loads, cells)] if all(map(is_number, cells)) else list(cells)


def _summary(result: Json, history: list[Json]) -> Json:
    """Flatten a result for W&B. A user's metric also goes by its bare name, if that is free."""
    ours = {k: v for k, v in result.items() if v is None or isinstance(v, int | float | str)}
    taken = {"language", *ours, *(key for row in history for key in row)}
    extra = result.get("extra", {})
    bare = {name: value for name, value in extra.items() if name not in taken}
    return bare | ours | {EXTRA + name: value for name, value in extra.items()}


class Upload:
    """An open W&B run, which is fed from a run's folder.

    Online, the server says how far it has come, so nothing is ever sent twice.
    """

    def __init__(self, store: Store, folder: RunFolder, options: WandbConfig) -> None:
        self.folder = folder
        self.options = options
        self.wandb = client.import_wandb(store)
        config = folder.config()
        setting = f"{label(config)}-{setting_id(config)}"
        about = {"recipe": config.recipe, "setting": setting, "n_inputs": config.game.n_inputs}
        known_settings = self.wandb.Settings.model_fields
        self.run = self.wandb.init(
            id=_record(folder)["id"],
            name=f"{label(config)}-{config.recipe}-seed{config.seed}",
            group=options.group or setting,
            job_type="transmission" if config.is_learner else "game",
            project=options.project,
            entity=options.entity,
            # A stored run may predate the check of its tags.
            tags=[tag[:LONGEST_TAG] for tag in (config.recipe, *options.tags) if tag],
            config=_without_paths(science(config)) | about | {"run_id": folder.run_id},
            dir=store.root,
            mode=options.mode,
            resume="allow" if options.mode == "online" else None,
            reinit="create_new",
            settings=self.wandb.Settings(
                init_timeout=options.timeout_seconds,
                finish_timeout=options.timeout_seconds,
                finish_timeout_raises=True,
                console="off",
                silent=True,
                symlink=False,
                host="",
                program=_PROGRAM,
                program_relpath=_PROGRAM,
                program_abspath=_PROGRAM,
                disable_git=True,
                disable_code=True,
                **{k: v for k, v in _PRIVATE_SETTINGS.items() if k in known_settings},
            ),
        )
        self.destination = _destination(options.entity or self.run.entity, options.project)
        self.run.define_metric("step")
        self.run.define_metric("*", step_metric="step")
        self.next_step = self.run.step

    def send_history(self) -> list[Json]:
        history = self.folder.history()
        for row in history:
            if row["step"] >= self.next_step:
                values = {key: value for key, value in row.items() if value is not None}
                self.run.log(values, step=row["step"], commit=True)
                self.next_step = row["step"] + 1
        return history

    def finish(self, state: str) -> None:
        """Send the rest of the history and any result, and close the W&B run."""
        result = self.folder.result()
        try:
            history = self.send_history()
            if result is not None:
                self.run.summary.update(_summary(result, history))
                self.run.summary["language"] = self._language(result)
            elif state != "failed":
                self.run.mark_preempting()  # which counts only with an exit code other than 0
        finally:  # the history goes out even if the table is refused
            self.run.finish(exit_code=int(result is None))
        if self.options.mode == "online" and self.folder.path.exists():
            record = _record(self.folder)
            record["sent"][self.destination] = _version(self.folder, result, state)
            write_json(self.folder.path / "wandb.json", record)

    def _language(self, result: Json) -> Any:
        lines = io.StringIO(self.folder.read("language.csv", result).decode(), newline="")
        header, *rows = islice(csv.reader(lines), TABLE_ROWS + 1)
        *inputs, messages = zip(*rows, strict=True)
        data = [*map(list, zip(*map(_as_numbers, inputs), messages, strict=True))]
        # Passed to the constructor, every cell would be type-checked, which takes seconds.
        table = self.wandb.Table(columns=header, data=data[:1])
        table.data = data
        if self.options.mode == "online":
            return table
        # As a file of the run. A table becomes an artifact, whose local path the record would hold.
        table.bind_to_run(self.run, "language", "summary")
        return table.to_json(self.run)


class Mirror:
    """Uploads a run while it trains, on a thread that training never waits long for.

    Offline, a run is written in one piece when it ends: W&B cannot resume offline runs.
    """

    # After a failure, the process's next runs do not each wait for the same dead server.
    resting_until = 0.0

    def __init__(self, store: Store, folder: RunFolder, options: WandbConfig) -> None:
        self.folder = folder
        self.options = options
        self.ended = threading.Event()
        self.state = "running"
        self.thread = threading.Thread(target=self._follow, args=[store], daemon=True)
        if options.mode == "online" and time.monotonic() >= Mirror.resting_until:
            self.thread.start()

    def close(self, state: str) -> None:
        """Tell W&B how the run has ended, and wait a limited time for the upload."""
        self.state = state
        self.ended.set()
        if self.options.mode == "offline" and state == "done":
            self.thread.start()
        if self.thread.is_alive():
            patience = 2 * self.options.timeout_seconds + _CLIENT_START_SECONDS
            self.thread.join(patience if state in ("done", "failed") else POLL_SECONDS)
            if self.thread.is_alive():
                self._give_up("it did not answer in time")

    def _follow(self, store: Store) -> None:
        try:
            upload = Upload(store, self.folder, self.options)
            while not self.ended.wait(POLL_SECONDS):
                upload.send_history()
            upload.finish(self.state)
        except Exception as error:  # whatever W&B does, the run goes on
            self._give_up(client.first_line(error))

    def _give_up(self, reason: str) -> None:
        Mirror.resting_until = time.monotonic() + RETRY_AFTER_SECONDS
        message = "W&B is behind on run %s (%s). Nothing is lost: `lewis-hydra sync` catches up."
        log.warning(message, self.folder.run_id, reason)


def sync(store: Store, keys: Json) -> Iterator[tuple[RunFolder, str]]:
    """Upload whatever W&B lacks. Yield each run that has a history, with what became of it.

    `keys` are those under `wandb` that replace the runs' own.
    """
    WandbConfig(**keys).check()
    usual_entity = client.require_server(keys["timeout_seconds"])
    live_owners = LiveOwners(store)
    for folder in store.folders().values():
        try:
            if not folder.history():
                continue
            options = replace(folder.config().wandb, mode="online", **keys)
            options.entity = options.entity or usual_entity
            state = run_state(folder, live_owners)
            version = _version(folder, folder.result(), state)
            if state in LIVE:
                outcome = "still training"
            elif (
                _record(folder)["sent"].get(_destination(options.entity, options.project))
                == version
            ):
                outcome = "up to date"
            else:
                Upload(store, folder, options).finish(state)
                outcome = "uploaded"
        except Exception as error:
            log.warning("W&B did not take run %s: %s", folder.run_id, client.first_line(error))
            if not isinstance(error, UserError):  # a dead server would cost every run its wait
                client.require_server(min(keys["timeout_seconds"], 15))
            outcome = NOT_UPLOADED
        yield folder, outcome
