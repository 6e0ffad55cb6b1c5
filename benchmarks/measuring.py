"""What the benchmarks share. It imports torch late, so that the others' memory is their own."""

import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def alone(function: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    """In a fresh process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_memory, function, *arguments).result()


def _with_memory(function: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    return function(*arguments) | {"peak MB": peak_megabytes()}


def peak_megabytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round(peak / (1e6 if sys.platform == "darwin" else 1e3))


def report(title: str, rows: list[dict[str, Any]]) -> None:
    from lewis_hydra.tables import as_text

    columns = list(dict.fromkeys(column for row in rows for column in row))
    print(f"{title}\n{as_text(rows, columns)}", flush=True)


def trainer_for(*overrides: str) -> Any:
    """A trainer that also has its `hardware`. It can use the classes in `examples`."""
    from lewis_hydra.engines.hardware import choose_hardware
    from lewis_hydra.launching.hydra.composition import compose
    from lewis_hydra.runner.assembly import build_trainer
    from lewis_hydra.runner.preflight import keys_of_dialogue
    from lewis_hydra.store import Store
    from lewis_hydra.user_code.pins import Pins

    here = Path(__file__).parent
    pins = Pins([here, here.parent / "examples"], try_dialogue=keys_of_dialogue)
    config = pins.pin(compose(overrides)[0])
    with tempfile.TemporaryDirectory() as folder:
        pins.save(store := Store.at(folder))
        trainer = build_trainer(config, hardware := choose_hardware(config), store)
    trainer.hardware = hardware
    return trainer


def setting(i_att: int, i_val: int, c_voc: int, c_len: int) -> list[str]:
    game = [f"game.i_att={i_att}", f"game.i_val={i_val}"]
    return [*game, f"channel.c_voc={c_voc}", f"channel.c_len={c_len}"]
