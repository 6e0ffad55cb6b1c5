"""Debugging a user's class: `debug=true`, and breakpoints and prints in an ordinary launch."""

import subprocess

import pytest

import lewis_hydra
from tests.support.commands import LEWIS, fingerprint, launch
from tests.support.launching import QUICK, launch_into
from tests.support.stores import contents
from tests.support.training import train

CLASSES = """
class Stops:
    def loss(self, play):
        print("my step is", play.step)
        if play.step == 0:
            breakpoint()
        return play.entropy.mean()


class Fails:
    def loss(self, play):
        return {}["missing"]
"""
STOPS = "+methods.m._target_=mine.Stops"
FAILS = "+methods.m._target_=mine.Fails"
KL = "training.max_steps=4 +methods.kl._target_=kl_to_average.KL"


@pytest.fixture(autouse=True)
def _classes(study):
    (study / "mine.py").write_text(CLASSES)


@pytest.mark.slow
def test_a_real_prompt_opens_in_the_users_own_file_and_only_in_training(study, outputs):
    session = subprocess.run(
        [LEWIS, "launch", *QUICK, STOPS, "debug=true"],
        input="p len(play.symbols) * 1000\nc\n",
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"> {study / 'mine.py'}(" in session.stdout
    assert "(Pdb) 32000\n" in session.stdout and session.stdout.count("(Pdb)") == 2
    assert session.stdout.count("my step is 0") == 1 and "my step is 4" in session.stdout
    assert "[check] my step is 0" in session.stderr and "Nothing was stored" in session.stderr
    assert not outputs.exists()


@pytest.mark.slow
def test_an_ordinary_launch_passes_a_breakpoint_and_says_how_to_get_a_prompt(study, outputs):
    said = launch(outputs, *QUICK, STOPS, stdin=subprocess.DEVNULL).stderr
    assert said.count("the breakpoint in `loss` of mine.py was passed over") == 1
    assert "debug=true" in said and "1 done" in said
    assert "[check] my step is 0" in said and "\nmy step is 0" in said


def test_it_trains_a_run_that_is_done_to_the_same_bits_and_leaves_the_store_alone(outputs):
    stored = train(KL)
    before = contents(outputs)
    debugged = train(f"{KL} debug=true")
    assert not debugged.path.is_relative_to(outputs) and contents(outputs) == before
    assert fingerprint(debugged.path) == fingerprint(stored.path)

    learner = train(f"parent={stored.id} training.max_steps=2 debug=true")
    assert learner.result["steps"] == 2 and contents(outputs) == before


def test_an_error_shows_its_traceback_in_the_users_file(study, outputs):
    said = launch_into(outputs, *QUICK, FAILS, "debug=true", code=1).err
    assert f'File "{study / "mine.py"}", line 12, in loss' in said and "KeyError" in said
    with pytest.raises(KeyError):
        train(f"{FAILS} debug=true")
    with pytest.raises(lewis_hydra.UserError, match="raised KeyError at line 12"):
        train(FAILS)


def test_an_edit_counts_at_once(study):
    with pytest.raises(KeyError):
        train(f"{FAILS} debug=true")
    (study / "mine.py").write_text(CLASSES.replace('{}["missing"]', "play.entropy"))
    assert train(f"{FAILS} debug=true training.max_steps=2").result["steps"] == 2


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("-m seed=0,1", "a sweep"),
        ("hydra/launcher=slurm", "hydra/launcher"),
        ("dry_run=true", "dry_run"),
    ],
)
def test_what_cannot_be_debugged_is_refused_by_name(words, named, outputs):
    said = launch_into(outputs, *words.split(), *QUICK, "debug=true", code=2).err
    assert f"cannot go with {named}" in said and not outputs.exists()
