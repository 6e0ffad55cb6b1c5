"""What a user meets on a system, or with a Python, that is not supported."""

import os
import shutil
import subprocess
import sys

import pytest

import lewis_hydra
from tests.support.commands import ROOT
from tests.support.stores import command


def test_windows_is_sent_to_wsl(monkeypatch):
    monkeypatch.setattr("lewis_hydra.errors.sys", type("sys", (), {"platform": "win32"}))
    said = command("launch", code=2).err
    assert "WSL" in said and said.count("\n") == 1
    with pytest.raises(lewis_hydra.UserError, match="WSL"):
        lewis_hydra.train()


def test_make_passes_over_an_unsupported_python_and_its_environment(tmp_path):
    (venv := tmp_path / "venv").mkdir()
    (venv / "pyvenv.cfg").touch()
    (tools := tmp_path / "tools").mkdir()
    (tools / "python3").symlink_to(shutil.which("false"))
    make = [shutil.which("make"), "-C", ROOT, "venv", f"VENV={venv}"]

    def run():
        return subprocess.run(
            make, env={"PATH": tools}, capture_output=True, text=True, check=False
        )

    assert "needs Python 3.11, 3.12 or 3.13" in run().stderr
    # Supported, but instead of making an environment it says how it was called.
    script = f'#!/bin/sh\n[ "$1" = -c ] && exec {sys.executable} "$@"\necho "$@"\n'
    (tools / "python3.12").write_text(script)
    os.chmod(tools / "python3.12", 0o755)
    assert f"-m venv --clear {venv}" in run().stdout


@pytest.mark.parametrize(
    ("lacking", "calls"),
    [
        ("nothing", ["torch==2.13.0 INDEX", "--constraint constraints.txt --editable .[dev]"]),
        ("torch==2.13.0", ["torch==2.13.0 INDEX", "torch INDEX", "--editable .[dev]"]),
    ],
)
def test_make_says_what_it_downloads_and_falls_back_to_another_torch(tmp_path, lacking, calls):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").symlink_to(sys.executable)
    (tmp_path / "bin/pip").write_text(f'#!/bin/sh\necho pip "$@"\n[ "$2" != {lacking} ]\n')
    (tmp_path / "bin/pip").chmod(0o755)
    make = ["make", "-sC", ROOT, "setup", f"VENV={tmp_path}", "TORCH_INDEX=file:///wheels"]
    first, *lines = subprocess.check_output(make, text=True).splitlines()
    assert "3 GB" in first and (tmp_path / "installed").exists()
    assert [line for line in lines if line.startswith("pip")] == [
        f"pip install {call}".replace("INDEX", "--index-url file:///wheels") for call in calls
    ]
