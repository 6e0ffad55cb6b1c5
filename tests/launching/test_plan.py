"""What a command line expands to, and what it refuses. Nothing here trains."""

import csv
import re
import shutil
from dataclasses import replace

import pytest

from lewis_hydra.config import Config, from_dict, run_id
from lewis_hydra.config.kinds import CELLS
from lewis_hydra.config.schema import DECLARED
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.composition import compose
from tests.support.commands import ROOT
from tests.support.launching import planned, said
from tests.support.stores import command


def setting(config):
    return config.game.i_att, config.game.i_val, config.channel.c_voc, config.channel.c_len


@pytest.mark.slow
def test_table3_is_the_listed_settings_with_ten_seeds():
    _, *rows = csv.reader((ROOT / "tests/data/table3_settings.csv").read_text().splitlines())
    expected = [(tuple(map(int, row[:4])), seed) for row in rows for seed in range(10)]
    assert sorted((setting(c), c.seed) for c in planned("-m experiment=table3")) == sorted(expected)


@pytest.mark.parametrize(
    ("line", "summary"),
    [
        ("experiment=table3 recipe=fast", "1710 runs: 1710 new"),
        ("experiment=table3 game.i_val=4", "310 runs"),
        ("experiment=table3 game.i_val=100 seed=range(3) agent.hidden=8,16", "72 runs"),
        ("experiment=density,threshold seed=0", "11 runs"),
        ("game.i_val=4,10,100 channel.c_voc=5,10,50,100 seed=range(10)", "120 runs: 120 new"),
        ("seed=range(9) hydra/launcher=slurm hydra.launcher.runs_per_job=2", "in 5 SLURM jobs"),
        ("optimizer.lr=1e-3,0.001", "1 run (1 duplicate dropped)"),
        ("agent=glob([gr*,ls*]) optimizer=adam,sgd", "4 runs"),
        ("channel.c_voc=2,3", "1 new, 0 done, 1 skipped"),
        ("channel.c_voc=2,3 channel.allow_undersized=true", "2 new, 0 done, 0 skipped"),
        ("game=released game.i_val=4,10", "leaves no test input"),
        ("game=large seed=range(10) device=cpu", "recipe=faithful plays the same game"),
    ],
)
def test_the_plan(tmp_path, line, summary):
    assert summary in command("launch", "-m", *line.split(), "dry_run=true").out
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_merging_gives_what_hydra_would_compose():
    fixed = "recipe=fast training.max_steps=${agent.hidden} wandb.group=v${game.i_val}"
    configs = planned(f"-m {fixed} agent=gru,lstm agent.hidden=8,16 game.i_val=4,5 optimizer.lr=1")
    assert configs == [
        compose(f"{fixed} agent={a} agent.hidden={h} game.i_val={v} optimizer.lr=1".split())[0]
        for a in ("gru", "lstm")
        for h in (8, 16)
        for v in (4, 5)
    ]


@pytest.mark.slow
def test_a_group_beats_the_recipe_and_a_key_beats_both():
    def hidden(line):
        return planned(line)[0].agent.hidden

    assert hidden("recipe=fast") < hidden("recipe=fast agent=small") == 100
    assert hidden("agent.hidden=7 recipe=fast agent=small") == 7
    assert hidden("-m experiment=quickstart agent=small") == 100
    assert hidden("-m experiment=quickstart recipe=paper") == 500


def test_a_users_own_union_of_grids(tmp_path):
    (tmp_path / "mine/experiment").mkdir(parents=True)
    (tmp_path / "mine/experiment/cells.yaml").write_text(
        "# @package _global_\n"
        "sweep:\n"
        "  settings:\n"
        "    - {agent: [gru, lstm], game.i_val: 4}\n"
        "    - {agent: lstm, game.i_val: 'range(4, 6)'}\n"
    )
    configs = planned("-m --config-dir mine experiment=cells")
    assert [(c.agent.cell, c.game.i_val) for c in configs] == [("gru", 4), ("lstm", 4), ("lstm", 5)]
    assert len(planned("-m --config-dir mine experiment=cells agent=lstm")) == 2


def test_the_default_is_the_papers_recipe():
    assert compose([])[0] == Config()


@pytest.mark.parametrize("override", ["experiment=density", "sweep.senders.enabled=true"])
def test_composing_one_run_refuses_a_sweep(override):
    with pytest.raises(UserError, match="is a sweep"):
        compose([override])


def test_run_ids_are_pinned():
    """If this fails, users' stored runs would all be trained again."""
    assert run_id(Config()) == "fcdabc85b74d"
    values = {
        "seed": 3,
        "game": {"i_val": 100},
        "channel": {"noise": 0.1},
        "training": {"batch_size": None},
    }
    assert run_id(from_dict(values)) == "adb4dc800a68"


@pytest.mark.slow
def test_only_what_is_computed_names_a_run():
    def name(*overrides):
        return run_id(compose(overrides)[0])

    operational = ["device=cpu", "threads=3", "wandb.project=x", "metrics.every=7", "outputs=y"]
    assert name(*operational, "training.checkpoint_seconds=1", "channel.noise=0") == name()
    assert run_id(replace(Config(), recipe="renamed")) == name()
    scientific = ["seed=1", "training.precision=fp32", "game.split_seed=1", "channel.noise=0.1"]
    assert len({name(), *map(name, scientific)}) == 5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("game.ival=4", "unknown key game.ival (did you mean game.i_val?)"),
        ("-m game.ival=4,5", "unknown key game.ival"),
        ("agent.hidden=wide", "agent.hidden: Value 'wide'"),
        ("-m agent.hidden=8,1.5", "agent.hidden: Value '1.5'"),
        ("channel.c_len=0", "channel.c_len must be at least 1"),
        ("optimizer.lr=nan", "optimizer.lr must be"),
        ("device=tpu", "device must be"),
        ("workers=0", "workers must be"),
        ("agent=nonesuch", "agent/nonesuch"),
        ("game.i_att=9", "the limit is 1,000,000"),
        ("training.batch_size=5000000", "GB of memory, more than the"),
        ("game.i_val=100 channel.c_voc=10 channel.c_len=2", "channel.c_len=4 is the smallest"),
        ("outputs=/dev/null/runs", "outputs=/dev/null/runs is not writable"),
        ("experiment=table3", "add -m"),
        ("seed=0,1", "add -m"),
        ("-m experiment=table3 game.i_val=7", "no setting of this experiment has game.i_val=7"),
        ("-m seed=range(1000000000)", "more than 100,000 runs"),
        ("-m seed=range(0)", "seed has no values"),
        ("-m outputs=a,b", "outputs"),
        ("-m experiment=transmission", "train some first"),
        ("+agent.sender._target_=nowhere.Sender", "no module 'nowhere'"),
        ("-m +methods.a._target_=None,mine.A", "_target_=None: to leave it out, say null"),
        ("+methods.a._target_=mine", "name it as module.Class"),
        ("+methods.a._target_=mine.py", "name it as module.Class"),
        ("+methods.a._target_=mine.py:A", "name it as module.Class"),
        ("game.data=my dishes.csv", "Quote a value that has a space"),
        ("-m hydra/launcher=slurm hydra.launcher.timeout_min=2", "leaves no time"),
        ("seed=(", "seed=(: its brackets do not match"),
        ("-m seed=range(0,10,0)", "a step that is not 0"),
        ("-m seed=range(0,inf)", "a range needs finite ends"),
        ("-m seed=shuffle(range(1000000000))", "more than 100,000 runs"),
        ("-m seed=rang(3)", "Unknown function 'rang'"),
        ("-m seed=0,", "a value is missing"),
        ("-m optimizer.lr=interval(0,1)", "hydra/sweeper=optuna"),
        ("seed = 1", "no space around the ="),
        ("wandb.group=données", "\"wandb.group='données'\""),
        ("-m seed=${hydra:job.num}", "as in 'seed=range(10)'"),
        ("seed=${hydra:job.num}", "as in 'seed=range(10)'"),
        ("+game.zipf=1", "unknown key game.zipf (the nearest is game."),
        ("+game._target_=nope.Nope", "unknown key game._target_"),
        ("-m +estimator.foo=0,1,2", "unknown key estimator.foo"),
        ("+lr=0.1", "unknown key lr"),
        ("lr=0.1", "did you mean optimizer.lr?"),
        ("agent.sender.width=3", "+agent.sender.width adds it"),
        ("-m +recipe=fast", "without the +"),
        ("-m seed=0,1 outputs=seed${seed}", "outputs holds for a whole launch"),
        ("-m hydra/launcher=slurm,basic", "cannot be swept"),
        ("-m experiment=quickstart game=large", "has game=large (it has game.i_val in 4, 10, 25)"),
        ("--config-dir nowhere", "no config folder"),
        ("name=", "name must be"),
        ("methods=kl", "each of methods needs a name"),
        ("+methods._target_=mine.KL", "each of methods needs a name"),
        ("seed=0-4", "type -m 'seed=range(0,5)'"),
        ("--vocab_size 10", "type channel.c_voc=10"),
        ("seed=1 --batch-size=8", "type training.batch_size=8"),
        ("--dry-run seed=1", "type dry_run=VALUE"),
    ],
)
def test_bad_input_is_refused_in_a_line(tmp_path, line, message):
    *before, error = said(line, code=2).splitlines()
    assert not any("Error" in line for line in before)
    assert error.startswith("error: ") and message in error
    assert not list(tmp_path.iterdir())


def test_a_missing_sbatch_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "sbatch was not found" in said("-m hydra/launcher=slurm", code=2)


def test_hydras_own_flags_work():
    assert "cell: lstm" in said("--cfg job recipe=fast agent=lstm")
    assert "hydra/launcher: " in said("--hydra-help")


def test_the_plan_names_the_engine_and_what_keeps_the_fast_one_away(monkeypatch):
    assert "\nengine: shared\n" in said("recipe=robust device=cpu dry_run=true")
    assert "\nengine: reference\n" in said("training.path=reference device=cpu dry_run=true")
    monkeypatch.setitem(DECLARED["agent.cell"].choices, "rnn", replace(CELLS["rnn"], engines=()))
    printed = said("-m recipe=robust agent=gru,rnn seed=0,1 device=cpu dry_run=true")
    assert "engine for 2 runs: shared\n" in printed
    slower = r"2 runs: reference, since shared cannot play agent.cell=rnn\n"
    assert re.search(slower, printed)


@pytest.mark.slow
def test_methods_are_swept_like_any_key_and_with_against_without(tmp_path):
    shutil.copy(ROOT / "examples/kl_to_average.py", tmp_path)
    line = "-m recipe=robust device=cpu methods.kl._target_=null,kl_to_average.KL"
    without, *others = planned(f"{line} methods.kl.weight=0,0.5")
    assert without == planned("recipe=robust device=cpu")[0]
    assert [config.methods["kl"]["weight"] for config in others] == [0, 0.5]
    assert "\nengine: shared\n" in said(f"{line} dry_run=true")
