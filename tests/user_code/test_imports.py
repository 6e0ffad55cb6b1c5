"""The classes of a run share their modules, although each has a copy of its own."""

from pathlib import Path

import pytest

from tests.support.training import train

COUNTER = "steps = [0]\n"
METHOD = """
class Counts:
    def __init__(self):
        self.by = int(open("by.txt").read())

    def after_step(self, play):
        steps[0] += self.by
"""
TASK = """
import torch
from my_game import Sum

DRAWN = torch.rand(()).item()


class Reads(Sum):
    def extras(self, output, target):
        values = {"steps": steps[0], "drawn": DRAWN}
        return {name: torch.full((len(output),), value) for name, value in values.items()}
"""
LAYOUTS = {
    "one file": {"both.py": COUNTER + METHOD + TASK},
    "a helper": {
        "counter.py": COUNTER,
        "method.py": f"from counter import steps\n{METHOD}",
        "task.py": f"from counter import steps\n{TASK}",
    },
    "a package": {
        "lab/__init__.py": COUNTER,
        "lab/method.py": f"from lab import steps\n{METHOD}",
        "lab/task.py": f"from lab import steps\n{TASK}",
    },
}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_a_task_sees_the_variable_that_a_method_changes(study, files):
    Path("lab").mkdir()
    Path("by.txt").write_text("2")
    for name, text in files.items():
        Path(name).write_text(text)
    modules = [name.removesuffix(".py").replace("/", ".") for name in files]
    words = f"+game.task._target_={modules[-1]}.Reads training.max_steps=4"
    words += f" +methods.own._target_={modules[len(modules) // 2]}.Counts training.stop_acc=1"
    first, second = (train(f"{words} seed={seed}").result["extra"] for seed in range(2))
    assert first["steps"] == second["steps"] == 8
    assert first["drawn"] == second["drawn"]
