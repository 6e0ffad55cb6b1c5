"""Help at the prompt."""

import pytest

from lewis_hydra.cli.commands import COMMANDS
from lewis_hydra.cli.commands.help import topics
from tests.support.commands import ROOT
from tests.support.stores import command


def helped(*words):
    return " ".join(command(*words).out.split())


def test_a_launchs_help_is_one_screen_of_the_usual_keys(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    printed = command("launch", "--help").out
    assert len(printed.splitlines()) <= 45 and "optimizer.beta2" not in printed
    assert "channel.c_voc How many symbols the vocabulary has. channel.c_len" in helped(
        "launch", "-h"
    )
    assert "lewis-hydra help channel.noise" in printed


@pytest.mark.parametrize(
    ("word", "parts"),
    [
        (
            "channel.noise",
            ["default is `0`. It ranges from 0 to 1. It is part of", "A stage may set"],
        ),
        ("noise", ["channel.noise (a key)"]),
        ("workers=4", ["default is `null`. It is not part of a run's id."]),
        ("training.order", ["`recipe=robust`. The choices are `fixed` and `random`."]),
        ("channel", ["channel=noisy In training", "channel.c_len How many"]),
        ("agent=gru,lstm", ["It sets `agent.cell=gru`.", "It sets `agent.cell=lstm`."]),
        ("+methods.kl.weight=1", ["methods (a key) Your own changes"]),
        ("hydra.launcher", ["hydra.launcher.partition The partition"]),
        ("ami_a2", ["ami (a metric)", "from -1 to 1", "Mu and Goodman (2021)"]),
        ("play", ["gets it as `play`", "play.log_probs Sender's log-probabilities"]),
        ("play.replay", ["play.replay(sender) (in Python) Return another Sender's"]),
        ("far_acc", ["SPLIT_acc (a column of the results)"]),
        ("status", ["usage: lewis-hydra status [OUTPUTS]", "status (a column of the results)"]),
    ],
)
def test_a_name_is_explained(word, parts):
    printed = helped("help", word)
    assert [part for part in parts if part not in printed] == []
    assert helped("launch", "-m", word, "--help") == printed


def test_every_topic_is_explained():
    names = topics()
    printed = command("help", *names).out
    assert [name for name in names if "." in name and f"\n{name} (" not in printed] == []
    assert "Keys general, classes, recipe" in helped("help")


@pytest.mark.parametrize(
    ("word", "hint"),
    [
        ("channel.nois", "did you mean channel.noise?"),
        ("play.probs", "did you mean play.log_probs?"),
        ("topsym", "did you mean topsim?"),
        ("vocab_size", "did you mean channel.c_voc?"),
        ("agent=ltsm", "did you mean agent=lstm?"),
        ("xyzzy", "`lewis-hydra help` lists the topics"),
    ],
)
def test_an_unknown_name_gets_a_hint(word, hint):
    for asking in (["help"], ["launch", "--help"]):
        said = command(*asking, word, code=2)
        assert not said.out and said.err.endswith(f"{hint}\n")


def test_a_users_options_are_listed():
    mine = ["launch", "--help", "--config-dir", ROOT / "examples/conf"]
    assert "agent bag, deep, gru" in helped(*mine)
    assert "Does a KL penalty" in helped(*mine, "experiment=kl")


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "launch"])
def test_a_commands_help_is_its_part_of_the_reference(name):
    page = " ".join((ROOT / "docs/reference/commands.md").read_text().split())
    usage, about, *_ = command(name, "--help").out.split("\n\n")
    assert f"## {name} `{usage.removeprefix('usage: ')}` {' '.join(about.split())[:30]}" in page
