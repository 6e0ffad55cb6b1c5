"""What the user typed takes effect, or they are told."""

import re
import shutil
from dataclasses import asdict
from functools import cache

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

import lewis_hydra
from lewis_hydra.config import flatten, run_id
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.composition import compose
from lewis_hydra.launching.hydra.schema import CONF
from lewis_hydra.runner.attempt import attempt
from lewis_hydra.store import Store
from tests.support.commands import ROOT, TINY
from tests.support.launching import QUICK, planned, results, said
from tests.support.stores import launch_here, until

GROUPS = ("game", "channel", "agent", "estimator", "optimizer")
OPTIONS = [f"{group}={path.stem}" for group in GROUPS for path in sorted(CONF.glob(f"{group}/*"))]
KEYS = {
    "seed": [0, 7],
    "game.i_att": [2, 3],
    "game.i_val": [4, 10, 100],
    "game.values": [[3, 4], [10, 10]],
    "game.split_seed": [0, 1],
    "channel.c_voc": [5, 100],
    "channel.c_len": [3, 4],
    "channel.noise": [0.0, 0.1],
    "agent.cell": ["gru", "lstm"],
    "agent.hidden": [16, 100],
    "agent.reset_receiver_every": [None, 100],
    "estimator.entropy_weight": [0.5, 0.1],
    "optimizer.lr": [0.001, 0.01],
    "training.max_epochs": [3, 1500],
}
UNION = """
sweep:
  settings:
    - {channel.noise: [0.1, 0.2]}
    - {agent.reset_receiver_every: [100, 200]}
  repeat: {seed: range(3)}
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A config folder with the experiment `union`, and a store of Senders."""
    home = tmp_path_factory.mktemp("home")
    write(home / "experiment/union.yaml", UNION)
    for words in ("seed=0", "seed=1", "seed=0 agent.hidden=8", "game.i_val=5 name=five"):
        lewis_hydra.train(*TINY, *words.split(), "training.path=reference", f"outputs={home}")
    return home


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"# @package _global_\n{text}")


def at(home, line):
    return planned(f"-m --config-dir {home} outputs={home} sweep.senders.min_train_acc=-1 {line}")


def stored_id(home, pattern="*val4*gru16-seed0*"):
    return next(home.glob(f"runs/{pattern}")).name[-12:]


@cache
def says(option):
    group, _, name = option.partition("=")
    return flatten({group: yaml.safe_load((CONF / group / f"{name}.yaml").read_text())})


def text(value):
    return yaml.safe_dump(value, default_flow_style=True).split("\n")[0].replace(" ", "")


@st.composite
def typed_keys(draw):
    keys = draw(st.lists(st.sampled_from(list(KEYS)), max_size=2, unique=True))
    return {
        key: draw(st.lists(st.sampled_from(KEYS[key]), min_size=1, max_size=2, unique_by=repr))
        for key in keys
    }


def clashes(base, wanted):
    """The refusals that these keys can rightly meet."""
    sections = {key.partition(".")[0] for key in wanted}
    defining = {
        "quickstart": {"game.i_val"},
        "density": {"game.i_val"},
        "capacity": {"game.i_val", "agent.cell", "agent.hidden", "agent.layers"},
        "transmission": {"agent.cell", "agent.hidden"},
        "union": {"channel.noise", "agent.reset_receiver_every"},
    }
    if defining.get(base, set()) & wanted.keys():
        yield "no setting of this experiment has"
    if base == "transmission" and sections & {"game", "channel"}:
        yield "has no matching run"
    if base == "parent" and sections & {"game", "channel"}:
        yield "a learner takes its game and channel"
    if base in ("parent", "transmission") and "estimator" in sections:
        yield "Sender is frozen"
    if "game.values" in wanted and {"game.i_att", "game.i_val"} & {
        *wanted,
        *defining.get(base, ()),
    }:
        yield "game.values makes it"
    if (base == "density" or "game.sample" in wanted) and "game" in sections:
        yield r"game\.sample"
    if wanted.get("agent.cell") == ["transformer"] and "agent.hidden" in wanted:
        yield "a multiple of agent.heads"


@pytest.mark.slow
@settings(max_examples=30)
@given(
    st.sampled_from(["", "quickstart", "capacity", "density", "transmission", "union", "parent"]),
    st.lists(st.sampled_from(OPTIONS), max_size=2, unique_by=lambda o: o.partition("=")[0]),
    typed_keys(),
)
@example("capacity", ["agent=lstm"], {})
@example("quickstart", ["channel=narrow"], {"channel.c_len": [4]})
@example("transmission", ["game=large"], {})
@example("parent", [], {"channel.noise": [0.1]})
@example("quickstart", [], {"game.values": [[3, 4]]})
def test_every_accepted_override_is_in_each_planned_config(home, base, options, keys):
    first = f"parent={stored_id(home)}" if base == "parent" else base and f"experiment={base}"
    words = [f"{key}={','.join(map(text, values))}" for key, values in keys.items()]
    try:
        configs = at(home, " ".join([first, *words, *options]))
    except UserError as error:
        configs, refusal = None, str(error)
    wanted = {key: [value] for option in options for key, value in says(option).items()} | keys
    if configs is None:  # for a clash that the test can see too, and naming a word that was typed
        assert any(re.search(cause, refusal) for cause in clashes(base, wanted)), refusal
        assert any(word.partition("=")[0] in refusal for word in [*options, *wanted]), refusal
        return
    assert configs
    for held in map(flatten, map(asdict, configs)):
        assert {key: held[key] for key in wanted if held[key] not in wanted[key]} == {}


@pytest.mark.slow
def test_an_option_filters_or_replaces_as_its_keys_would():
    for experiment, option, keys in (
        ("capacity", "agent=small", "agent.hidden=100 agent.layers=1"),
        ("quickstart", "channel=narrow", "channel.c_voc=10 channel.c_len=6"),
    ):
        line = f"-m experiment={experiment} seed=0"
        assert planned(f"{line} {option}") == planned(f"{line} {keys}")


def test_a_recipe_is_a_base_that_an_experiment_builds_on():
    configs = planned("-m experiment=capacity recipe=fast seed=0")
    assert {(c.agent.hidden, c.optimizer.name) for c in configs} == {(100, "adamw"), (500, "adamw")}


@pytest.mark.slow
def test_a_key_filters_every_grid_of_a_union(home, caplog):
    def kept(line):
        configs = at(home, f"experiment=union seed=0 {line}")
        return [(c.channel.noise, c.agent.reset_receiver_every) for c in configs]

    assert kept("channel.noise=0.1") == [(0.1, None)]
    assert kept("channel.noise=0,0.2,0.7") == [(0.2, None), (0, 100), (0, 200)]
    assert "no run of this experiment has channel.noise=0.7" in caplog.text
    with pytest.raises(UserError, match="no setting of this experiment has channel=noisy"):
        kept("channel=noisy")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("channel.noise=0.3", "channel.noise=0.3 would have no effect: a learner takes"),
        ("game=large", r"game=large \(game.i_val=100\) would have no effect"),
        ("estimator=gumbel", "Sender is frozen"),
    ],
)
def test_what_a_learner_inherits_cannot_be_typed(home, words, message):
    with pytest.raises(UserError, match=message):
        at(home, f"parent={stored_id(home)} {words}")


def test_a_cost_is_refused_for_a_learner(home, tmp_path):
    (tmp_path / "toll.py").write_text("class Toll:\n    def cost(self, play): return play.weight")
    with pytest.raises(UserError, match=r"Toll.*cost.* would have no effect: only Sender pays"):
        at(home, f"parent={stored_id(home)} methods.toll._target_=toll.Toll")


def test_pinning_that_only_makes_a_value_exact_is_no_conflict(home, tmp_path):
    (learner,) = at(home, f"parent={stored_id(home)[:6]} game.i_val=4")
    assert learner.parent == stored_id(home)
    (tmp_path / "objects.csv").write_text(
        "a,b\n" + "".join(f"{n % 4},{n // 4}\n" for n in range(20))
    )
    assert planned("game=discrimination game.data=objects.csv")[0].game.data[:12] == "objects.csv@"
    with pytest.raises(UserError, match=r"game.i_val=7 .* game.data makes it game.i_val=5"):
        planned("game=discrimination game.data=objects.csv game.i_val=7")


@pytest.mark.slow
def test_senders_are_counted_by_setting_and_chosen_by_key_or_sweep(home, caplog):
    def parents(line):
        learners = at(home, f"experiment=transmission seed=0 agent.hidden=50 {line}")
        return sorted(config.parent for config in learners)

    firsts = [stored_id(home, f"*val{n}*gru{h}-seed0*") for n, h in ((4, 16), (4, 8), (5, 16))]
    assert parents("sweep.senders.per_setting=1") == sorted(firsts)
    assert "these parents also differ in agent.hidden" in caplog.text
    assert parents("game.i_val=5") == parents("sweep.senders.sweep=five") == firsts[2:]
    with pytest.raises(UserError, match=r"no matching run of recipe=paper, game.i_att=2, game.i_v"):
        parents("game=large")


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        (
            "estimator.temperature=3",
            "estimator.temperature has no effect: it needs estimator=gumbel",
        ),
        ("-m estimator=reinforce,gumbel estimator.temperature=3", None),
        ("optimizer.beta1=${estimator.temperature} estimator.temperature=0.5", None),
        ("-m hydra.sweep.dir=elsewhere", "outputs=FOLDER says where"),
        ("-m objective=val_acc", "it needs hydra/sweeper=optuna"),
        ("sweep.senders.per_setting=1", "it needs experiment=transmission"),
    ],
)
def test_a_key_without_effect_is_named(caplog, line, warning):
    planned(line)
    assert warning in caplog.text if warning else not caplog.text


def test_keys_that_come_too_late_for_a_finished_run_say_what_to_use(home, caplog):
    at(home, f"{' '.join(QUICK)} wandb.mode=offline")
    assert "wandb.mode is ignored for 1 finished or queued run: `lewis-hydra sync`" in caplog.text


@pytest.mark.slow
def test_sweeper_params_from_a_file_and_from_the_command_line(tmp_path):
    def grid(line):
        return [(c.channel.c_voc, c.seed) for c in planned(f"-m --config-dir mine {line}")]

    params = "hydra:\n  sweeper:\n    params:\n      channel.c_voc: 6,12\n      seed: range(3)\n"
    write(tmp_path / "mine/experiment/voc.yaml", params)
    write(tmp_path / "mine/experiment/plain.yaml", "seed: 9")
    expected = [(c_voc, seed) for c_voc in (6, 12) for seed in range(3)]
    assert grid("+experiment=voc") == expected
    assert grid("experiment=plain,voc channel.c_voc=7") == [(7, 9), (7, 0), (7, 1), (7, 2)]
    key = "+hydra.sweeper.params"
    assert grid(f"{key}.channel.c_voc=6,12 \"{key}.seed='range(3)'\"") == expected
    assert grid(f"\"{key}={{channel.c_voc:'6,12',seed:'range(3)'}}\"") == expected
    with pytest.raises(UserError, match="experiment=voc is a sweep: add -m"):
        planned("--config-dir mine experiment=voc")


@pytest.mark.slow
def test_a_grid_takes_lists_and_a_users_classes(tmp_path):
    shutil.copy(ROOT / "examples/my_agents.py", tmp_path)
    grids = """
sweep:
  settings:
    - {game.values: [3, 4]}
    - {game.values: [[2, 5], [5, 2]], game.frequencies: [uniform, zipf]}
    - {agent.receiver._target_: my_agents.BagReceiver, agent.receiver.hidden: [8, 9]}
"""
    write(tmp_path / "mine/experiment/own.yaml", grids)
    configs = planned("-m --config-dir mine experiment=own device=cpu")
    assert [c.game.values for c in configs[:5]] == [[3, 4], [2, 5], [2, 5], [5, 2], [5, 2]]
    assert [c.agent.receiver["hidden"] for c in configs[5:]] == [8, 9]


def test_hydras_habits_with_interpolations_hold():
    assert [c.game.i_val for c in planned("+n=4,5 -m game.i_val=${n}")] == [4, 5]
    configs = planned(
        "-m agent=gru,lstm seed=1,2 wandb.group=${hydra:runtime.choices.agent}${seed}"
    )
    assert [config.wandb.group for config in configs] == ["gru1", "gru2", "lstm1", "lstm2"]


def test_cfg_shows_what_a_launch_would_use():
    assert said("--cfg job --package channel.c_voc experiment=quickstart channel=narrow") == "10\n"


def test_a_dry_run_makes_every_check_and_writes_nothing(tmp_path):
    (tmp_path / "mine.py").write_text("def broken(inputs, messages):\n    return 'text'\n")
    with pytest.raises(UserError, match="must return a number"):
        planned("metrics.extra.m._target_=mine.broken")
    (tmp_path / "conf/hydra/launcher").mkdir(parents=True)
    (tmp_path / "conf/hydra/launcher/joblib.yaml").write_text("_target_: some.JoblibLauncher")
    with pytest.raises(UserError, match="hydra/launcher must be"):
        planned("-m --config-dir conf hydra/launcher=joblib")
    assert not (tmp_path / "outputs").exists()


@pytest.mark.slow
def test_a_key_without_effect_makes_no_new_run():
    line = "-m recipe=robust estimator=leave_one_out,gumbel seed=range(3)"
    configs = planned(f"{line} estimator.temperature=1,2,3")
    assert len(configs) == 12 and configs[:3] == planned(line)[:3]
    # Back to the recipe's 0.4, and not to the neutral 1.
    cold = "recipe=robust training.phase_patience=null"
    assert planned(f"-m {cold} optimizer.cold_factor=0.1,1") == planned(cold)
    assert planned(cold)[0].optimizer.cold_factor == 0.4


def test_an_option_without_effect_makes_no_new_run():
    line = "-m recipe=robust training.max_steps=100"  # which ends before the first reset
    assert planned(f"{line} agent=resetting,gru") == planned(line)
    assert len(planned("-m recipe=robust agent=resetting,gru")) == 2


def test_an_option_without_effect_in_a_grid_makes_no_new_run(tmp_path, caplog):
    cells = "agent: {sender_cell: gru, receiver_cell: gru}"
    write(tmp_path / "mine/experiment/a.yaml", cells + "\nsweep: {repeat: {agent: [gru, rnn]}}")
    assert len(planned("-m --config-dir mine experiment=a")) == 1
    assert "agent=rnn has no effect" in caplog.text


def test_two_sweeps_of_dictionaries_for_one_key_are_both_made(caplog):
    configs = planned("-m channel={c_voc:20},{c_voc:30} channel={c_len:2},{c_len:3}")
    sizes = [(config.channel.c_voc, config.channel.c_len) for config in configs]
    assert sizes == [(20, 2), (20, 3), (30, 2), (30, 3)] and not caplog.text


def test_a_key_without_effect_leaves_a_learner_what_it_inherits(home):
    line = f"recipe=robust parent={stored_id(home)}"
    assert at(home, f"{line} estimator.heat=0") == at(home, line)


def test_a_run_that_was_stored_with_a_key_without_effect_is_found_and_resumed(launch, outputs):
    config = compose([*QUICK, "estimator.temperature=3"])[0]
    (folder,) = launch_here(Store.at(outputs), [config], until(2))
    assert "1 new, 0 done, 0 skipped, 1 to resume" in launch("-m estimator.temperature=3 seed=0,1")
    assert folder.result()["steps"] == 5 and folder.run_id == run_id(config)


@pytest.mark.parametrize(
    ("values", "count"),
    [("0,0.4,0.1", 4), ("0,0.3,0.1", 3), ("0.9,0.3,-0.2", 3), ("0,0.35,0.1", 4), ("0,0.9,0.3", 3)],
)
def test_a_range_leaves_out_its_end(values, count):
    assert len(planned(f"-m channel.noise=range({values})")) == count


def test_a_folder_in_the_config_folder_does_not_turn_a_key_into_a_group(tmp_path):
    for name in ("outputs", "seed"):
        (tmp_path / name).mkdir()
    assert [c.seed for c in planned("-m --config-dir . outputs=x seed=1,2")] == [1, 2]


def test_a_files_name_is_taken_as_it_was_typed(tmp_path):
    for name in ("a (1).csv", "b,(2).csv"):
        rows = "".join(f"x{n % 4},y{n // 4}\n" for n in range(20 + len(name)))
        (tmp_path / name).write_text(f"shape,colour\n{rows}")
        assert planned(f"'game.data={name}'")[0].game.data.startswith(f"{name}@")


def test_resets_that_come_too_late_do_not_go_back_to_ones_that_act():
    line = "recipe=robust agent.reset_receiver_every=99999"
    assert planned(line) == planned("recipe=robust")
    assert planned(f"{line} agent=resetting")[0].agent.reset_receiver_every == 99999


@pytest.mark.slow
def test_an_edited_probe_reaches_all_runs_but_snapshots_only_unfinished_ones(
    launch, monkeypatch, tmp_path, outputs
):
    code = "class Probe:\n    def measure(self, play):\n        return {'version': %d}\n"
    line = "-m probes.p._target_=mine.Probe training.eval_every=1"
    (tmp_path / "mine.py").write_text(code % 1)
    launch(f"{line} seed=0")
    with monkeypatch.context() as patch:
        patch.setattr(
            "lewis_hydra.runner.attempt.attempt", lambda *given: attempt(*given[:2], until(2))
        )
        launch(f"{line} seed=1", code=1)
    (tmp_path / "mine.py").write_text(code % 2)
    printed = launch(f"{line} seed=0,1 training.snapshot_every=2")
    assert "training.snapshot_every is ignored for 1 finished or queued run: redo=true" in printed
    assert "probes is ignored" not in printed
    assert [row["metric_version"] for row in results(outputs)] == [2, 2]


@pytest.mark.parametrize(
    "words",
    [
        "probes.p._target_=mine.Probe probes.p.k=1,2",
        "probes.p._target_=null,mine.Probe",
        "metrics.extra.m._target_=mine.metric metrics.extra.m.k=1,2",
        "metrics.every=100,200",
    ],
)
def test_a_sweep_over_how_a_run_is_measured_is_refused(tmp_path, words):
    probe = "class Probe:\n    def __init__(self, k=0): ...\n    def measure(self, play): return {}"
    (tmp_path / "mine.py").write_text(f"{probe}\ndef metric(inputs, messages, k): return k")
    with pytest.raises(UserError, match="cannot be swept: it changes no run"):
        planned(f"-m {words}")


def test_a_split_seed_is_refused_where_the_data_leaves_it_nothing_to_choose(tmp_path):
    rows = "".join(f"{n % 4},{n // 4},{'test' if n in (0, 5) else 'train'}\n" for n in range(20))
    (tmp_path / "split.csv").write_text(f"a,b,split\n{rows}")
    line = "-m game.data=split.csv game.split_seed=0,1"
    with pytest.raises(UserError, match=r"split_seed cannot change a split that comes with game"):
        planned(line)
    assert len(planned(f"{line} game=discrimination")) == 2  # it deals the test's trials
