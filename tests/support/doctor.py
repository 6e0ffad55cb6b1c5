"""`lewis-hydra doctor` in the test's own process, with smaller games."""

import sys

import pytest

from lewis_hydra.cli.main import main

_SMALL = ["game.i_val=4", "channel.c_voc=5", "channel.c_len=3"]
SETTINGS = (["recipe=fast", *_SMALL], ["agent.hidden=64", "training.batch_size=256", *_SMALL])


def doctor(capsys, *words, code=0):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["lewis-hydra", "doctor", *map(str, words)])
        patch.setattr("lewis_hydra.doctor.checks._SETTINGS", SETTINGS)
        patch.setattr("lewis_hydra.doctor.device.TIMED_SECONDS", 0.01)
        try:
            main()
            status = 0
        except SystemExit as ending:
            status = ending.code
    said = "".join(capsys.readouterr())
    assert status == code, said
    return said
