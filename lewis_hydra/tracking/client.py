"""One stored run as one W&B run, through the real client."""

import csv
import os
import secrets
from dataclasses import replace
from itertools import islice
from types import ModuleType
from typing import Any

from lewis_hydra.config import label, science
from lewis_hydra.config.schema import WandbConfig
from lewis_hydra.errors import UserError
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.files import create_json, read_json, write_json

TABLE_ROWS = 10_000  # the most that W&B shows


def import_wandb(store: Store | None = None) -> ModuleType:
    # Crash reports and system statistics reach the network even in offline mode.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_X_DISABLE_STATS", "true")
    os.environ.setdefault("WANDB_X_DISABLE_MACHINE_INFO", "true")
    os.environ.setdefault("WANDB_SILENT", "true")
    if store is not None:  # a node's home folder is often small or read-only
        os.environ.setdefault("WANDB_DATA_DIR", str(store.root / "wandb" / "data"))
        os.environ.setdefault("WANDB_CACHE_DIR", str(store.root / "wandb" / "cache"))
    import wandb

    return wandb


def base_url() -> str:
    return os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai").rstrip("/")


def require_api_key() -> None:
    """Look where the client will look, without calling the server."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return
    wandb = import_wandb()
    from wandb.sdk.lib.wbauth import read_netrc_auth

    settings = wandb.Settings()
    settings.update_from_system_settings()
    settings.update_from_env_vars(dict(os.environ))
    if not settings.api_key and not read_netrc_auth(host=settings.base_url):
        raise UserError(
            "W&B online needs an API key: run `wandb login` or set WANDB_API_KEY "
            "(or train with wandb.mode=offline, and run `lewis-hydra sync` later)"
        )


def _destination(options: WandbConfig) -> str:
    return f"{base_url()}/{options.entity or ''}/{options.project}"


def _record(folder: RunFolder) -> dict[str, Any]:
    """W&B never lets a deleted run's id be used again, hence the random suffix."""
    path = folder.path / "wandb.json"
    fresh = {"id": f"{folder.run_id}-{secrets.token_hex(3)}", "complete": []}
    if not path.exists():
        create_json(path, fresh)
    return read_json(path) or fresh


def is_uploaded(folder: RunFolder, options: WandbConfig) -> bool:
    return _destination(options) in _record(folder)["complete"]


class Upload:
    """Online, the server says how far it has come, so nothing is ever sent twice."""

    def __init__(self, store: Store, folder: RunFolder, options: WandbConfig) -> None:
        self.folder, self.options, self.wandb = folder, options, import_wandb(store)
        config, timeout = folder.config(), options.timeout_seconds
        setting = f"{label(config)}-{config.recipe}"
        about = {"recipe": config.recipe, "setting": setting, "n_inputs": config.game.n_inputs}
        self.run = self.wandb.init(
            id=_record(folder)["id"],
            name=f"{setting}-seed{config.seed}",
            group=options.group or setting,
            job_type="transmission" if config.parent else "game",
            project=options.project,
            entity=options.entity,
            tags=[config.recipe, *options.tags],
            config=science(config) | about | {"run_id": folder.run_id},
            dir=store.root,
            mode=options.mode,
            resume="allow" if options.mode == "online" else None,
            reinit="create_new",
            settings=self.wandb.Settings(
                init_timeout=timeout,
                finish_timeout=timeout,
                finish_timeout_raises=True,
                console="off",
                silent=True,
                symlink=False,
                disable_git=True,
                disable_code=True,
                x_disable_meta=True,
                x_save_requirements=False,
            ),
        )
        self.run.define_metric("step")
        self.run.define_metric("*", step_metric="step")
        self.next_step = self.run.step

    def send_history(self) -> None:
        for row in self.folder.history():
            if row["step"] >= self.next_step:
                values = {key: value for key, value in row.items() if value is not None}
                self.run.log(values, step=row["step"], commit=True)
                self.next_step = row["step"] + 1

    def finish(self, *, failed: bool = False) -> None:
        self.send_history()
        result = self.folder.result()
        try:
            if result is not None:
                scalars = {k: v for k, v in result.items() if isinstance(v, int | float | str)}
                self.run.summary.update(scalars | result["extra"])
                self.run.summary["language"] = self._language()
        finally:  # the history goes out even if the table is refused
            self.run.finish(exit_code=int(failed))
        if result is not None and self.options.mode == "online":
            record = _record(self.folder)
            record["complete"].append(_destination(self.options))
            write_json(self.folder.path / "wandb.json", record)

    def _language(self) -> Any:
        with self.folder.language_file().open(newline="") as file:
            header, *rows = islice(csv.reader(file), TABLE_ROWS + 1)
        # Passed to the constructor, every cell would be type-checked, which takes seconds.
        table = self.wandb.Table(columns=header, data=[[*map(int, rows[0][:-1]), rows[0][-1]]])
        table.data = [[*map(int, row[:-1]), row[-1]] for row in rows]
        return table


def online(options: WandbConfig, **changes: Any) -> WandbConfig:
    given = {key: value for key, value in changes.items() if value is not None}
    return replace(options, mode="online", **given)
