"""Planning, status, compare and the report, for the Table 3 grid and for ten times as many runs.

    python benchmarks/bookkeeping.py

The store holds made-up results, since only their number matters here.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import yaml
from measuring import report

from lewis_hydra.config import from_dict, label, run_id

HERE = Path(__file__).resolve().parents[1]
SETTINGS = 171
SEEDS = 10
ROUNDS = 3
SCORES = ("train_acc", "test_acc", "topsim", "posdis", "bosdis")


def grid():
    base = from_dict(yaml.safe_load((HERE / "conf/recipe/fast.yaml").read_text()))
    experiment = yaml.safe_load((HERE / "conf/experiment/table3.yaml").read_text())
    for line in experiment["sweep"]["settings"]:
        axes = [value if isinstance(value, list) else [value] for value in line.values()]
        for i_att, i_val, c_voc, c_len in product(*axes):
            game = replace(base.game, i_att=i_att, i_val=i_val)
            yield replace(base, game=game, channel=replace(base.channel, c_voc=c_voc, c_len=c_len))


def fill(outputs, seeds):
    for setting, seed in product(grid(), seeds):
        config = replace(setting, seed=seed)
        i_att = setting.game.i_att
        c_len = setting.channel.c_len
        draw = random.Random(name := f"{label(config)}-seed{seed}-{run_id(config)}").random
        scores = {key: draw() for key in SCORES}
        ablations = dict.fromkeys(("keep_one", "shuffle_one"), [[0.5] * i_att] * c_len)
        result = scores | {"converged": True, "steps": 5000, "ablations": ablations}
        header = "".join(f"a{i + 1}," for i in range(i_att)) + "message\n"
        logged = json.dumps(scores).removeprefix("{")
        files = {
            "config.json": json.dumps(
                {"format": 2, "config": asdict(config), "source": {}}, indent=1
            ),
            "history.jsonl": "".join(f'{{"step": {100 * i}, {logged}\n' for i in range(1, 51)),
            "language.csv": header
            + "".join(f"{v}," * i_att + " ".join(v * c_len) + "\n" for v in "01"),
            "result.json": json.dumps(result, indent=1),
        }
        (folder := outputs / "runs" / name).mkdir(parents=True)
        for file, text in files.items():
            (folder / file).write_text(text)


def commands(outputs, seeds):
    """By name: the words, and what they must print."""
    plan = [
        "launch",
        "-m",
        "experiment=table3",
        "recipe=fast",
        "dry_run=true",
        f"seed=range({seeds})",
    ]
    runs = SETTINGS * seeds
    return {
        "plan, empty store": ([*plan, f"outputs={outputs / 'empty'}"], f"{runs} new"),
        "plan, full store": ([*plan, f"outputs={outputs}"], f"{runs} done"),
        "status": (["status", outputs], f"{runs} done"),
        "compare": (["compare", outputs, "--by", "game.i_val", "--metric", "topsim"], "Holm"),
        "report": (["report", outputs], "index.html"),
    }


def seconds(words, expected):
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", "from lewis_hydra.cli.main import main; main()", *words],
        cwd=tempfile.gettempdir(),
        env=os.environ | {"PYTHONPATH": str(HERE)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert expected in done.stdout.replace(",", ""), done.stdout[-2000:] + done.stderr
    return time.perf_counter() - start


def measure(outputs):
    rows = {}
    fill(outputs, range(SEEDS))
    for name, command in commands(outputs, SEEDS).items():
        rounds = range(2 if name == "report" else ROUNDS)
        rows[name] = {"seconds": min(seconds(*command) for _ in rounds)}
    fill(outputs, range(SEEDS, 10 * SEEDS))
    for name, command in commands(outputs, 10 * SEEDS).items():
        larger = seconds(*command)
        rows[name] |= {"10 x the runs": larger, "growth": larger / rows[name]["seconds"]}
    return rows


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = measure(Path(folder))
    lines = [{"command": name} | row for name, row in rows.items()]
    report(f"Seconds for the whole command, on {SETTINGS * SEEDS:,} runs", lines)
    print(f"compare / status: {rows['compare']['seconds'] / rows['status']['seconds']:.2f}")
