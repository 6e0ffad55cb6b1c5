"""What of a user's files enters a run's id, and travels with the run."""

import shutil
import sys
from importlib.metadata import version

import pytest

import lewis_hydra
from lewis_hydra.config import run_id
from lewis_hydra.store import Store
from lewis_hydra.user_code.pins import Pins
from lewis_hydra.user_code.sources import Sources
from tests.support.commands import TINY

AGENT = """
import json, yaml
from torch import nn
from scaling import SCALE

class Receiver(nn.Linear):
    def __init__(self, i_att, i_val, c_voc, c_len, path, label="plain text"):
        super().__init__(c_len * c_voc, i_att * i_val)
        self.favourite = json.load(open(path)) * SCALE

    def forward(self, message):
        logits = super().forward(message.flatten(1)).unflatten(1, (2, -1))
        return logits + 99 * nn.functional.one_hot(logits.new_tensor(self.favourite).long(), 4)
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    for name, text in {
        "study/mine.py": AGENT,
        "study/w.json": "1",
        "lib/scaling.py": "SCALE = 1",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path / "study")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "lib")])
    return tmp_path


def train(outputs, path="w.json"):
    own = ["+agent.receiver._target_=mine.Receiver", f"+agent.receiver.path={path}"]
    return lewis_hydra.train(*TINY, *own, "+agent.receiver.label=a", f"outputs={outputs}")


def test_files_in_keywords_and_helpers_elsewhere_name_a_run_and_travel(study, outputs, monkeypatch):
    runs = [train(outputs)]
    assert train(outputs, study / "study/w.json").id == runs[0].id  # where it lies does not count
    (study / "study/w.json").write_text("3")
    runs.append(train(outputs))
    (study / "lib/scaling.py").write_text("SCALE = 0")
    runs.append(train(outputs))
    assert runs[0].result["provenance"]["packages"]["PyYAML"] == version("PyYAML")

    monkeypatch.chdir(study)
    for folder in ("study", "lib"):
        shutil.rmtree(study / folder)
    loaded = [lewis_hydra.load_run(run.id, outputs, trust_code=True) for run in runs]
    assert [run.listen([0, 0, 0]).tolist() for run in loaded] == [[1, 1], [3, 3], [0, 0]]
    store = Store.at(outputs)
    stored = store.find(runs[0].id).config()
    assert run_id(Pins([], store).pin(stored)) == runs[0].id
    with pytest.raises(lewis_hydra.UserError, match="neither the store nor the --config-dir"):
        Pins([]).pin(stored)


@pytest.mark.parametrize("sign", ["scaling-1.0.dist-info/METADATA", "scaling/fast.so"])
def test_a_library_on_the_import_path_is_not_copied(study, sign):
    (study / "lib" / sign).parent.mkdir()
    (study / "lib" / sign).touch()
    sources = Sources([study / "study"])
    assert list(sources.copies[sources.pin({"_target_": "mine.A"}, "")["_source_"]]) == ["mine.py"]
