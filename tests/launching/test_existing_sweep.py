"""`extend=NAME`, and what a launch says when it joins a sweep."""

import shutil
from dataclasses import replace

import pytest

from lewis_hydra.config import run_id, setting_id
from lewis_hydra.store import Store
from lewis_hydra.store.sweeps import read_sweeps, runs_of
from tests.support.commands import ROOT
from tests.support.launching import QUICK, planned, said
from tests.support.stores import command

STUDY = "-m channel.noise=0,0.1 agent=gru,lstm"


def ids(line):
    return sorted(map(run_id, planned(f"-m {line}")))


def typed_out(line):
    return ids(f"{' '.join(QUICK)} {line}")


@pytest.mark.slow
def test_extend_gives_the_runs_of_the_whole_command(launch, sweeps):
    launch(f"{STUDY} seed=0,1 name=study")
    assert ids("extend=study") == typed_out(f"{STUDY} seed=0,1")
    changed = "optimizer=sgd channel.c_len=4,5"
    assert ids(f"extend=study {changed}") == typed_out(f"{STUDY} seed=0,1 {changed}")
    assert ids("extend=study estimator.temperature=2,3") == ids("extend=study")

    printed = said("-m extend=study seed=range(2,4)")
    assert "8 runs: 8 new" in printed and "  channel.noise: 0, 0.1\n" in printed
    assert "sweep study has 8 runs of 4 settings. This adds seeds to all of them" in printed
    assert runs_of(Store.at("outputs"), "study") == set(typed_out(f"{STUDY} seed=range(4)"))
    said("-m extend=study seed=0 name=first")
    assert {name: row["done"] for name, row in sweeps().items()} == {"study": 16, "first": 4}


@pytest.mark.slow
def test_a_key_that_was_the_seed_follows_the_new_seeds(launch):
    launch("-m seed=0,1 game.split_seed=${seed} name=splits")
    assert ids("extend=splits seed=5,6") == typed_out("seed=5,6 game.split_seed=${seed}")
    assert "This adds seeds to all" in said("-m extend=splits seed=5,6 dry_run=true")


@pytest.mark.parametrize(
    ("first", "change"),
    [
        ("seed=0 game.split_seed=${seed}", "seed=1,2"),
        ("seed=0,1 game.split_seed=7,${seed}", "seed=2"),
        ("seed=1 game.split_seed=1${seed}", "seed=2"),
        ("seed=1,2", "game.split_seed=${seed}"),
        ("channel.c_len=3,4 channel.c_voc=${channel.c_len}", "channel.c_len=5"),
    ],
)
def test_extend_follows_the_interpolations_that_the_sweep_recorded(launch, first, change):
    launch(f"-m {first} name=study")
    assert ids(f"extend=study {change}") == typed_out(f"{first} {change}")


def test_a_sweep_records_its_design_and_extend_refuses_a_resolver(launch):
    split = "${oc.select:seed,0}"
    launch(f"-m agent=gru,lstm seed=0,1 game.split_seed={split} name=study")
    (sweep,) = read_sweeps(Store.at("outputs"))
    assert sweep.axes == ("agent", "seed") and sweep.interpolations == {"game.split_seed": split}
    assert "give game.split_seed a value too" in said("-m extend=study seed=2", code=2)
    assert len(ids("extend=study seed=2 game.split_seed=${seed}")) == 2


def test_a_run_whose_launch_was_killed_before_its_config_blocks_nothing(launch):
    launch("-m seed=0,1 name=study")
    folder = list(Store.at("outputs").folders().values())[1]
    for file in folder.path.glob("*.*"):
        file.unlink()
    assert "exported 1 run" in "".join(command("export", "--sweep", "study", "--to", "copy")[1:])
    assert "2 done" in said("-m extend=study seed=0,1")


def test_the_plan_of_extend_names_the_keys_that_vary_as_they_are_typed(launch):
    launch("-m channel.c_len=3,4 channel.c_voc=${channel.c_len} agent=gru,lstm name=study")

    def varying(words):
        lines = said(f"-m extend=study {words} dry_run=true").partition("\nsweep study")[0]
        return [line.strip() for line in lines.splitlines()[1:]]

    sizes = ["channel.c_voc: 3, 4", "channel.c_len: 3, 4"]
    assert sorted(varying("seed=1")) == sorted([*sizes, "agent.cell: gru, lstm"])
    assert varying("channel.c_voc=5 agent=gru") == ["channel.c_len: 3, 4"]


def test_a_launch_into_a_sweep_says_how_its_runs_differ(launch):
    launch("-m channel.noise=0,0.1 channel.c_len=4 name=study")
    assert "sweep" not in launch("-m channel.noise=0.1 channel.c_len=4 name=study dry_run=true")
    forgotten = launch("-m channel.noise=0,0.1 seed=1 name=study dry_run=true")
    assert "adds 2 settings with other values:\n  channel.c_len: 3, where it has 4\n" in forgotten
    assert "adds seeds to 1 of them" in launch("channel.c_len=4 seed=1 name=study dry_run=true")


@pytest.mark.slow
def test_extend_keeps_the_code_and_data_that_the_sweep_was_run_with(launch, tmp_path):
    files = [ROOT / "examples/my_agents.py", ROOT / "examples/kl_to_average.py"]
    files.append(ROOT / "tests/data/objects.csv")
    copies = [shutil.copy(file, tmp_path) for file in files]
    own = "+agent.receiver._target_=my_agents.BagReceiver +agent.receiver.hidden=4"
    own += " game.data=objects.csv training.stages=[{steps:2},{steps:2,frozen:[sender]}]"
    own += " +methods.kl._target_=null,kl_to_average.KL"
    base = [word for word in QUICK if not word.startswith("game.i_val")]
    line = f"-m {' '.join(base)} {own}"
    said(f"{line} name=own")
    expected, heavier = ids(f"{line} seed=1"), ids(f"{line} +methods.kl.weight=2")
    plain = ids(f"{line} methods.kl._target_=null")
    for copy in copies:
        (tmp_path / copy).unlink()
    assert ids("extend=own seed=1") == expected and len(expected) == 2
    assert ids("extend=own +methods.kl.weight=2") == heavier
    assert ids("extend=own methods.kl._target_=null") == plain
    printed = said("-m extend=own seed=1")
    assert "2 done" in printed and "  methods.kl._target_: null, kl_to_average.KL\n" in printed
    assert "game.data makes it game.i_val" in said("-m extend=own game.i_val=9", code=2)


@pytest.mark.slow
def test_every_sweep_that_a_release_recorded_can_be_extended(outputs):
    shutil.copytree(ROOT / "tests/data/store-format-2", outputs)
    store = Store.at(outputs)
    stored = {run: folder.config() for run, folder in store.folders().items()}
    for sweep in read_sweeps(store):
        new = planned(f"-m extend={sweep.name} seed=9")
        assert {config.seed for config in new} == {9}
        uncorrected = {setting_id(replace(config, corrections=None)) for config in new}
        assert uncorrected == {setting_id(stored[run]) for run in sweep.runs}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("extend=study", "extend=study is a sweep: add -m"),
        ("-m extend=stud", "no sweep named 'stud' (it has study)"),
        ("-m extend=study recipe=fast", "keeps each run's recipe"),
        ("-m extend=study experiment=density", "not an experiment or a search"),
        ("-m extend=study channel.c_len=${game.i_att}", "can read only ${seed}"),
    ],
)
def test_what_extend_would_not_obey_is_refused(launch, line, message):
    launch("name=study")
    assert message in said(line, code=2)


def test_a_damaged_config_is_repaired_by_a_launch_that_adds_seeds(launch):
    launch("-m seed=0 name=study")
    (folder,) = Store.at("outputs").folders().values()
    (folder.path / "config.json").write_text("{")
    assert "2 done" in launch("-m seed=0,1 name=study") and folder.config().seed == 0
