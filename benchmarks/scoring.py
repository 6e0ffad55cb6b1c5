"""The metrics at the headline size and at ten times that, and a large file from disk."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from measuring import alone, report

from lewis_hydra.language import Language
from lewis_hydra.language.reader import ReadOptions, read_language
from lewis_hydra.language.run_files import to_csv
from lewis_hydra.language.scores import METRICS, measure, score
from lewis_hydra.language.topsim import exact_limit


def random_language(rows: int, c_len: int) -> Language:
    random = np.random.default_rng(0)
    return Language(random.integers(100, size=(rows, 2)), random.integers(100, size=(rows, c_len)))


def time_metrics(rows: int, c_len: int) -> dict[str, Any]:
    language = random_language(rows, c_len)
    measured = {"rows": rows, "c_len": c_len, "rows in topsim": min(rows, exact_limit(language))}
    for name in METRICS:
        start = time.perf_counter()
        measure(name, language)
        measured[f"{name} s"] = time.perf_counter() - start
    return measured


def time_file(rows: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "language.csv")
        path.write_bytes(to_csv(random_language(rows, 8)))
        start = time.perf_counter()
        score(read_language(path, ReadOptions()).language)
        return {"rows": rows, "seconds": time.perf_counter() - start}


if __name__ == "__main__":
    report("Metrics", [alone(time_metrics, *size) for size in ((9000, 3), (9000, 8), (90_000, 3))])
    report("Reading and scoring a CSV file, c_len 8", [alone(time_file, 100_000)])
