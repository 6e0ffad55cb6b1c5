"""Import the W&B client, and check the user's key and the server."""

import math
import os
import threading
from dataclasses import replace
from types import ModuleType
from typing import Any

from lewis_hydra.config.schema import WandbConfig
from lewis_hydra.errors import UserError
from lewis_hydra.store import Store

_KEY_ADVICE = "run `wandb login` or set WANDB_API_KEY"
_OFFLINE_ADVICE = "train with wandb.mode=offline, and run `lewis-hydra sync` later"


def import_wandb(store: Store | None = None) -> ModuleType:
    """Import wandb, set up to stay quiet and to send nothing but the runs."""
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
    """Refuse if the client finds no key. The server is not called."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return
    wandb, mode = import_wandb(), os.environ.get("WANDB_MODE")
    os.environ["WANDB_MODE"] = "online"  # told `wandb offline`, the client looks for no key
    try:
        found = wandb.run is not None or wandb.login(prompt=False, verify=False)
    except wandb.Error as error:
        raise UserError(f"the W&B API key is not valid ({error}): {_KEY_ADVICE}") from None
    finally:
        del os.environ["WANDB_MODE"]
        os.environ.update({} if mode is None else {"WANDB_MODE": mode})
    if not found:
        raise UserError(f"W&B online needs an API key: {_KEY_ADVICE} (or {_OFFLINE_ADVICE})")


def require_server(seconds: float) -> None:
    """Refuse unless the server answers in time, and accepts the key."""
    require_api_key()
    wandb, problems = import_wandb(), [f"no answer within {seconds:g} s"]

    def ask() -> None:
        try:
            _ = wandb.Api(timeout=math.ceil(seconds)).default_entity
            problems.clear()
        except Exception as error:
            problems[0] = first_line(error)

    asking = threading.Thread(target=ask, daemon=True)  # the client's retries have no limit
    asking.start()
    asking.join(seconds)
    if problems:
        raise UserError(
            f"W&B at {base_url()}: {problems[0]}. If the key is wrong, {_KEY_ADVICE}. "
            f"Without internet, {_OFFLINE_ADVICE} on a machine that has it"
        )


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def online(options: WandbConfig, **changes: Any) -> WandbConfig:
    """Return the options for online mode, with those of `changes` that are not None."""
    given = {key: value for key, value in changes.items() if value is not None}
    return replace(options, mode="online", **given)
