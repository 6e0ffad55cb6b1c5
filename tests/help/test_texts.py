"""Every key, option and column has a text, and every text has its key, option or column."""

import json
import re
from dataclasses import asdict

import pytest
from omegaconf import OmegaConf

import lewis_hydra
from lewis_hydra.analysis.columns import is_key
from lewis_hydra.analysis.settings import OF_ALL
from lewis_hydra.cli.commands import COMMANDS, parser_of
from lewis_hydra.config import Config
from lewis_hydra.help.columns import column_sections, entries_for
from lewis_hydra.help.commands import command_section
from lewis_hydra.help.keys import GROUPS, SEARCH_DEFAULTS, declarations, key_sections
from lewis_hydra.launching.hydra.command import Command
from lewis_hydra.launching.hydra.composition import Composer, compose
from lewis_hydra.launching.hydra.schema import CONF
from lewis_hydra.metrics.registry import REGISTRY
from tests.support.launching import QUICK
from tests.support.stores import command


def test_keys_and_their_texts_match():
    explained = [entry.name for section in key_sections() for entry in section.entries]
    assert sorted(explained) == sorted(declarations()), "put a docstring below each key"


def test_every_option_of_a_group_has_a_text():
    assert {folder.name for folder in CONF.glob("*/")} - {"hydra", "local"} == set(GROUPS)
    options = {option.name: option.text for s in key_sections() for option in s.options}
    assert len(options) == sum(len(list(CONF.glob(f"{group}/*.yaml"))) for group in GROUPS)
    assert [name for name, text in options.items() if not text] == [], "begin it with a comment"


def test_the_defaults_are_those_that_a_launch_composes():
    assert asdict(compose([])[0]) == asdict(Config())
    search = Composer(Command(["hydra/sweeper=optuna"], multirun=True)).master
    composed = {key: OmegaConf.select(search, key, default="absent") for key in SEARCH_DEFAULTS}
    assert composed == SEARCH_DEFAULTS


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_and_each_of_its_options_have_a_text(name):
    parser = parser_of(name)
    assert parser.description.strip().endswith(".")
    options = command_section(name, parser).entries
    assert [option.name for option in options if not option.text.endswith(".")] == []


def test_the_keys_that_a_text_names_exist():
    known = declarations()
    sections = "|".join({key.partition(".")[0] for key in known if "." in key} - {"hydra"})
    texts = str([*key_sections(), *column_sections()])
    texts += str([command_section(name, parser_of(name)) for name in COMMANDS])
    named = set(re.findall(rf"`['+]*((?:{sections})\.\w+)", texts))
    known_starts = {".".join(key.split(".")[:2]) for key in known}
    assert named - known_starts == {"wandb.json"}


@pytest.mark.slow
def test_columns_and_their_texts_match(study):
    """Trains runs that between them have every column."""
    rows = [
        f"{a},{b},{'far' if a == b == 3 else 'test' if a == b else 'train'}"
        for a in range(4)
        for b in range(4)
    ]
    (study / "objects.csv").write_text("\n".join(["a,b,split", *rows]))
    own = [
        "methods.prior._target_=learnt_prior.Prior",
        "metrics.extra.n._target_=my_metrics.symbols_used",
    ]
    population = ["senders=3", "receivers=2", "pairs=[[1,1],[2,1],[3,2]]", "generations=2"]
    parent = lewis_hydra.train(
        *QUICK,
        *(f"population.{word}" for word in [*population, "imitation_steps=1"]),
        *("channel=variable", "channel.noise=0.1", "training.phase_patience=2"),
        *("game.frequencies=zipf", "game.validation_fraction=0.1"),
        "metrics.more=[all,topsim_hamming_hamming]",
    )
    lewis_hydra.train(*QUICK[3:], f"parent={parent.id}")
    lewis_hydra.train(*QUICK[1:], "game.data=objects.csv", *own)
    lewis_hydra.train(
        *(word for word in QUICK if not word.startswith(("agent.", "channel."))),
        "game.task._target_=ask_back.OneAttribute",
        "agent.dialogue._target_=ask_back.AskBack",
    )

    results, history = lewis_hydra.load_results(), lewis_hydra.load_history()
    comparison = lewis_hydra.compare(by="run_id", metric="topsim")
    summary = json.loads(command("results", "--summary", "--format", "json").out)[0]
    measured = {c for c in results if not is_key(c) and "." not in c} | {
        "parent.setting",
        "missing_corrections",
    }
    assert "parent.setting" in results and {"far_acc", f"far_acc{OF_ALL}"} < summary.keys()
    last_logged = {"generation", "loss_prior", "cost_prior"}
    found = {
        "results metrics": measured - last_logged,
        "history": set(history) - (set(results) - last_logged),
        "summary": set(summary) - set(results) | {"converged"},
        "conditions": set(comparison.groups) - {"run_id", "steps", "n_candidates", "chance"},
        "tests": set(comparison.tests),
    }
    for titles, columns in found.items():
        entries = [e for s in column_sections() if s.name in titles.split() for e in s.entries]
        explained = {column: entries_for(column, entries) for column in columns}
        assert [column for column, texts in explained.items() if not texts] == [], titles
        assert set(entries) == {entry for texts in explained.values() for entry in texts}, titles


def test_every_metric_has_a_text_that_credits_its_source():
    (metrics,) = (section for section in column_sections() if section.name == "metrics")
    for name, metric in REGISTRY.items():
        (entry,) = entries_for(name, metrics.entries)
        assert metric.fixed or metric.source in entry.facts
