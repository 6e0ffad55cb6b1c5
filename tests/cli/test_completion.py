"""Tab completion."""

import os
import subprocess

import pytest

from lewis_hydra.cli.main import main
from tests.support.commands import LEWIS, ROOT


@pytest.mark.parametrize(
    ("line", "matches"),
    [
        ("python launch.py recipe=r", ["recipe=robust"]),
        ("lewis-hydra sw", ["sweeps"]),
        ("lewis-hydra help channel.n", ["channel.noise"]),
        ("python launch.py --help pos", ["posdis"]),
        ("lewis-hydra sweeps --f", ["--format"]),
        ("lewis-hydra launch seed=0,1 -m channel=n", ["channel=narrow", "channel=noisy"]),
        (f"lewis-hydra launch --config-dir {ROOT}/examples/conf agent=b", ["agent=bag"]),
    ],
)
def test_completion(monkeypatch, capsys, line, matches):
    monkeypatch.setenv("COMP_LINE", line)
    main([*["launch"] * line.startswith("python"), "-sc", "query=bash"])
    assert capsys.readouterr().out.split() == matches


def test_bash_completes_the_installed_command():
    script = """
        eval "$(lewis-hydra -sc install=bash)"
        COMP_LINE='lewis-hydra launch game.i_' COMP_POINT=26 COMP_CWORD=2
        hydra_bash_completion; echo "${COMPREPLY[@]}"
    """
    env = os.environ | {"PATH": f"{os.path.dirname(LEWIS)}:{os.environ['PATH']}"}
    printed = subprocess.check_output(["bash", "-c", script], env=env, text=True)
    assert printed.split() == ["game.i_att=", "game.i_val="]
