"""Whole training steps on this CPU: the default engine against the reference."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from statistics import fmean, median
from typing import Any

from measuring import alone, peak_megabytes, report, setting, trainer_for

from lewis_hydra.engines.hardware import computing
from lewis_hydra.launching.cost import expected_seconds, expected_steps
from lewis_hydra.launching.slots import available_cores

REFERENCE = ["training.path=reference", "training.precision=fp32"]
NO_EVALUATION = "training.eval_every=1000000"
ROBUST = ["recipe=robust", "training.stop_acc=1"]
SMALL, LARGER = setting(2, 16, 10, 6), setting(2, 50, 50, 4)
LAZY = ["channel=variable", "channel.length_cost=0.01", "channel.laziness=45"]
GAMES = {
    "(2, 16, 10, 6)": SMALL,
    "(2, 50, 50, 4)": LARGER,
    "lazy and impatient": [*LAZY, *SMALL, "agent.impatient=true"],
    "discrimination": ["game=discrimination", *SMALL],
    "digits": ["game=discrimination", "game.data=digits", "channel.c_voc=10"],
    "my_game.Sum": ["+game.task._target_=my_game.Sum", *SMALL],
    "a method's cost": ["+methods.own._target_=timed_methods.Repeats", *SMALL],
}
OWN_CODE = {
    "a loss on log_probs and output": ["+methods.own._target_=timed_methods.Modest"],
    "after_step": ["+methods.own._target_=timed_methods.Average"],
    "torch.optim.AdamW": ["+optimizer.custom._target_=torch.optim.AdamW"],
    "a subclass that changes the inputs": ["+agent.sender._target_=timed_methods.NoisySender"],
    "a subclass that changes the logits": ["+agent.sender._target_=timed_methods.CautiousSender"],
    "a subclass with its own loop": ["+agent.sender._target_=timed_methods.UnrolledSender"],
    "Gumbel": ["estimator=gumbel"],
    "training.path=reference": REFERENCE,
}
FAITHFUL = ["recipe=faithful", "training.stop_acc=1"]
SEEDS = range(3)
TURNS = 10
PAPER_STEPS = {(2, 100, 100, 3): 15, (2, 10, 10, 6): 30}  # from the start of training


def warmed_up(overrides: list[str]) -> Any:
    """A trainer after its first step, which compiles and allocates."""
    trainer = trainer_for("device=cpu", *overrides)
    milliseconds(trainer, 1)
    return trainer


def milliseconds(trainer: Any, steps: int, threads: int = 1) -> float:
    """Of a step, with any evaluations that fall due. On one thread, other processes count less."""
    clock = time.process_time if threads == 1 else time.perf_counter
    with computing(trainer.hardware, threads):
        start = clock()
        taken = sum(1 for _ in islice(trainer.train(), steps))
        return 1000 * (clock() - start) / taken


def in_turns(first: Any, first_steps: int, second: Any, second_steps: int) -> list[float]:
    """The milliseconds of each one's step. They take turns, since a machine's speed drifts."""
    turns = [
        (milliseconds(first, first_steps), milliseconds(second, second_steps)) for _ in range(TURNS)
    ]
    return list(map(fmean, zip(*turns, strict=True)))


def speed_up(game: list[str]) -> dict[str, Any]:
    times = []
    for seed in SEEDS:
        default = warmed_up([*game, f"seed={seed}"])
        times.append(in_turns(warmed_up([*game, f"seed={seed}", *REFERENCE]), 10, default, 100))
    config = default.config
    theirs, ours = map(median, zip(*times, strict=True))
    lowest, *_, highest = ratios = sorted(reference / default for reference, default in times)
    return {"reference ms": theirs, "default ms": ours, "speed-up": median(ratios)} | {
        "lowest": lowest,
        "highest": highest,
        "planned ms": 1000 * expected_seconds(config) / expected_steps(config),
    }


def show_games(overrides: list[str]) -> None:
    rows = [{"game": name} | speed_up([*ROBUST, *game, *overrides]) for name, game in GAMES.items()]
    report(f"recipe=robust, first 1,000 steps, one thread, medians of {len(SEEDS)} seeds", rows)


def show_own_code(overrides: list[str]) -> None:
    rows: dict[str, dict[str, Any]] = {name: {"with": name} for name in ["nothing, ms", *OWN_CODE]}
    for sizes, steps in (((2, 10, 10, 6), 50), ((2, 18, 12, 5), 50), ((2, 100, 100, 3), 25)):
        game = [*FAITHFUL, *setting(*sizes), *overrides]
        trainers = [warmed_up([*game, *more]) for more in ([], *OWN_CODE.values())]
        turns = [[milliseconds(trainer, steps) for trainer in trainers] for _ in range(TURNS)]
        plain = median(turn[0] for turn in turns)
        ratios = [[other / turn[0] for other in turn[1:]] for turn in turns]
        figures = [plain, *map(median, zip(*ratios, strict=True))]
        for row, figure in zip(rows.values(), figures, strict=True):
            row[str(sizes)] = figure
    report("recipe=faithful with a user's code, in plain steps", list(rows.values()))


def added_memory(overrides: list[str]) -> dict[str, Any]:
    """Measure by how much three steps raise the peak, once a tiny run has loaded all the code."""
    milliseconds(warmed_up([*overrides, "training.batch_size=2"]), 2)
    before = peak_megabytes()
    milliseconds(warmed_up(overrides), 2)
    return {"MB": peak_megabytes() - before}


def show_own_code_memory(overrides: list[str]) -> None:
    rows = []
    for name in ("a loss on log_probs and output", "a subclass with its own loop", "Gumbel"):
        game = [*FAITHFUL, *LARGER, *OWN_CODE[name], *overrides]
        row: dict[str, Any] = {"with": name}
        for size in (800, 8000):
            added = alone(added_memory, [*game, f"training.batch_size={size}"])
            row[f"batch {size}"] = added["MB"]
        rows.append(row)
    report("The MB that a batch adds to recipe=faithful at (2, 50, 50, 4)", rows)


def one_engine(overrides: list[str], steps: int) -> dict[str, Any]:
    trainer = warmed_up(overrides)
    milliseconds(trainer, 10)  # the optimizer too has a slow start
    return {"engine": trainer.hardware.path, "ms a step": milliseconds(trainer, steps)}


def show_batches(overrides: list[str]) -> None:
    rows = [
        {"batch": size} | alone(one_engine, [*game, f"training.batch_size={size}"], steps)
        for size, steps in ((80, 100), (800, 50))
        for game in ([*ROBUST, *LARGER, *overrides], [*ROBUST, *LARGER, *REFERENCE])
    ]
    report("recipe=robust at (2, 50, 50, 4), with its own batch and with ten times as many", rows)


def concept_steps(size: int, overrides: list[str]) -> dict[str, Any]:
    """Time the concept game in turns with reconstruction, and leave out its own `deal`."""
    game = [*FAITHFUL, *setting(3, 4, 15, 3), NO_EVALUATION, *overrides]
    plain = warmed_up(game)
    milliseconds(plain, 10)
    before = peak_megabytes()
    task = ["+game.task._target_=concept_game.Concepts", f"+game.task.size={size}"]
    concepts = warmed_up([*game, *task, f"training.batch_size={plain.config.batch_size}"])
    deal = concepts.task.rules.deal
    dealing = []

    def timed_deal(items: Any) -> Any:
        start = time.process_time()
        dealt = deal(items)
        dealing.append(1000 * (time.process_time() - start))
        return dealt

    concepts.task.rules.deal = timed_deal
    reconstruction, whole = in_turns(plain, 30, concepts, 30)
    ours = whole - fmean(dealing)
    return {
        "objects": 2 * size,
        "reconstruction ms": reconstruction,
        "its deal ms": fmean(dealing),
        "the rest ms": ours,
        "times reconstruction": ours / reconstruction,
        "MB more": peak_megabytes() - before,
    }


def show_context(overrides: list[str]) -> None:
    rows = [alone(concept_steps, size, overrides) for size in (10, 100)]
    report("The concept game at (3, 4, 15, 3), and with ten times the objects in a scene", rows)


def show_populations(overrides: list[str]) -> None:
    rows = []
    for pairs in (1, 4, 16):
        agents = [f"population.senders={pairs}", f"population.receivers={pairs}"]
        # Agents that learn share more prefixes, and each of many would learn less.
        game = ["recipe=fast", *SMALL, "optimizer.lr=1e-6", NO_EVALUATION]
        trainer = warmed_up([*game, *agents, *overrides])
        milliseconds(trainer, 100)  # so that all have played
        row = {"pairs": pairs, "ms a step": milliseconds(trainer, 300)}
        with computing(trainer.hardware, 1):
            trainer.evaluator.evaluate(0)
            start = time.process_time()
            trainer.evaluator.evaluate(0)
        rows.append(row | {"ms an evaluation": 1000 * (time.process_time() - start)})
    report("recipe=fast at (2, 16, 10, 6), with so many untrained pairs", rows)


def paper_steps(overrides: list[str], steps: int) -> dict[str, Any]:
    trainer = warmed_up([NO_EVALUATION, *overrides])
    step = milliseconds(trainer, steps, available_cores())
    # By example, since an epoch's last batch is short.
    examples = sum(len(trainer.batches.draw(step + 1).items) for step in range(steps))
    return {
        "engine": f"{trainer.hardware.path} {trainer.hardware.precision}",
        "ms a step": step * steps * trainer.batches.max_rows / examples,
    }


def show_paper(overrides: list[str]) -> None:
    for sizes, steps in PAPER_STEPS.items():
        # The reference's shapes are fixed, so its cost does not change as it learns.
        reference = alone(paper_steps, [*setting(*sizes), *REFERENCE], 2)
        default = alone(paper_steps, [*setting(*sizes), *overrides], steps)
        default["speed-up"] = reference["ms a step"] / default["ms a step"]
        title = f"recipe=paper at {sizes}, first {steps} steps, {available_cores()} cores"
        report(title, [reference, default])


def show_start(overrides: list[str]) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for seed, cache in enumerate(["empty", "full"]):
            main = "from lewis_hydra.cli.main import main; main()"
            words = [
                "launch",
                *ROBUST,
                *SMALL,
                "training.max_steps=1",
                f"seed={seed}",
                "device=cpu",
            ]
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", main, *words, f"outputs={folder}/outputs", *overrides],
                env=os.environ | {"NUMBA_CACHE_DIR": folder},
                capture_output=True,
                check=True,
            )
            rows.append({"compiler's cache": cache, "seconds": time.perf_counter() - start})
    report("A whole launch of one step", rows)


# Those that give peak memory come first, since a process inherits its parent's peak.
PARTS: dict[str, Callable[[list[str]], None]] = {
    "batches": show_batches,
    "memory": show_own_code_memory,
    "context": show_context,
    "paper": show_paper,
    "start": show_start,
    "games": show_games,
    "own": show_own_code,
    "populations": show_populations,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="such as training.precision=fp32")
    parser.add_argument("--only", choices=PARTS, help="one part")
    arguments = parser.parse_args()
    for part in [arguments.only] if arguments.only else PARTS:
        PARTS[part](arguments.overrides)
