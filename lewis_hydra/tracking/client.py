"""Import the W&B client, and check the user's key and the server."""

import math
import os
import threading
from concurrent.futures import Future
from types import ModuleType

from lewis_hydra.errors import UserError
from lewis_hydra.store import Store

_KEY_ADVICE = "run `wandb login` or set WANDB_API_KEY"
_OFFLINE_ADVICE = "train with wandb.mode=offline, and run `lewis-hydra sync` later"
# Crash reports and system statistics reach the network even in offline mode.
_QUIET = {
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_X_DISABLE_STATS": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
    "WANDB_SILENT": "true",
}


def import_wandb(store: Store | None = None) -> ModuleType:
    """Import wandb, set up to stay quiet and to send nothing but the runs."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    if store is not None:  # a node's home folder is often small or read-only
        os.environ.setdefault("WANDB_DATA_DIR", f"{store.root}/wandb/data")
        os.environ.setdefault("WANDB_CACHE_DIR", f"{store.root}/wandb/cache")
    import wandb

    return wandb


def base_url() -> str:
    return os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai").rstrip("/")


def require_api_key() -> None:
    """Refuse if the client finds no key. The server is not called."""
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return
    from unittest.mock import patch  # slow to import

    wandb = import_wandb()
    try:
        with patch.dict(os.environ, WANDB_MODE="online"):  # offline, the client looks for no key
            found = wandb.run is not None or wandb.login(prompt=False, verify=False)
    except wandb.Error as error:
        raise UserError(f"the W&B API key is not valid ({error}): {_KEY_ADVICE}") from None
    if not found:
        raise UserError(f"W&B online needs an API key: {_KEY_ADVICE} (or {_OFFLINE_ADVICE})")


def require_server(seconds: float) -> str:
    """Refuse unless the server answers in time, and accepts the key.

    Return the entity that gets the runs which name none: that of the user's settings or account.
    """
    require_api_key()
    wandb = import_wandb()
    entity: Future[str] = Future()

    def ask() -> None:
        try:
            api = wandb.Api(timeout=math.ceil(seconds))
            of_account = api.default_entity
            entity.set_result(api.settings["entity"] or of_account)
        except Exception as error:
            entity.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()  # the client's retries have no limit
    try:
        return entity.result(seconds)
    except Exception as error:
        problem = first_line(error) if entity.done() else f"no answer within {seconds:g} s"
        raise UserError(
            f"W&B at {base_url()}: {problem}. If the key is wrong, {_KEY_ADVICE}. "
            f"Without internet, {_OFFLINE_ADVICE} on a machine that has it"
        ) from None


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
