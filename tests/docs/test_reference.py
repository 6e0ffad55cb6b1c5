"""The generated pages of the reference are those that the code gives."""

import runpy

import pytest

import lewis_hydra
from tests.support.commands import ROOT

FOLDER = ROOT / "docs/reference"
GENERATOR = runpy.run_path(str(FOLDER / "generate.py"))


@pytest.mark.parametrize("width", ["40", "200"])
def test_the_pages_are_up_to_date(width, monkeypatch):
    monkeypatch.setenv("COLUMNS", width)
    pages = GENERATOR["pages"]()
    stale = [name for name, text in pages.items() if (FOLDER / name).read_bytes() != text.encode()]
    assert not stale, "run `python docs/reference/generate.py`, or `make docs`"


def test_every_python_name_has_a_text():
    sections = {section.name: section for section in GENERATOR["python_sections"]()}
    assert list(sections) == [*lewis_hydra.__all__, "play", "probe"]
    assert [name for name, section in sections.items() if not section.about.endswith(".")] == []
    members = {entry.name: entry.text for s in sections.values() for entry in s.entries}
    assert [name for name, text in members.items() if not text] == []
    assert {"run.id", "run.speak(inputs, *, sender=1)", "play.log_probs"} < members.keys()
