"""A user's own objects, as `game.data`."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch

import lewis_hydra
from lewis_hydra.config import Config, from_dict
from lewis_hydra.config.game import GameConfig
from lewis_hydra.errors import UserError
from lewis_hydra.game.objects import make_objects
from lewis_hydra.game.tasks.discrimination import Discrimination
from lewis_hydra.readers import object_files
from lewis_hydra.readers import objects as data
from lewis_hydra.runner.assembly import RunParts
from lewis_hydra.store import Store
from lewis_hydra.store.code import digest
from tests.support.commands import QUIET, ROOT, lewis

SAMPLES = ROOT / "tests/data/objects"

POINTS = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
PLAY = ["recipe=fast", "game=discrimination", "channel.c_len=2", "training.max_steps=6", *QUIET]
RECONSTRUCT = [word for word in PLAY if word != "game=discrimination"]
TABLE = "colour,size\nred,2\nred,10\nblue,2\nblue,10\ngreen,2\n"
NUMBERED = [[2, 0], [2, 1], [0, 0], [0, 1], [1, 0]]


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(file, **keys):
    return data.read_objects(GameConfig(data=str(file), **keys))


def words(objects):
    """Each object's attributes, by the user's names for their values."""
    codes, names = objects.arrays["attributes"], objects.names
    values = names.values if names else [[*map(str, range(codes.max() + 1))]] * codes.shape[1]
    return [[own[code] for own, code in zip(values, row, strict=True)] for row in codes]


def cells(name, separator=","):
    return [line.split(separator) for line in (SAMPLES / name).read_text().splitlines()]


def saved(content):
    if isinstance(content, dict):
        np.savez(name := "objects.npz", **content)
    elif isinstance(content, np.ndarray):
        np.save(name := "objects.npy", content)
    else:
        with open(name := "objects.txt", "w", newline="") as file:
            file.write(content)
    return name


def test_the_content_names_a_run_and_is_stored_once(outputs):
    first = lewis_hydra.train(*PLAY, f"game.data={saved(POINTS)}")
    shutil.move("objects.npy", "renamed.npy")
    assert lewis_hydra.train(*PLAY, "game.data=renamed.npy").id == first.id
    assert lewis_hydra.train(*PLAY, "game.data=renamed.npy", "seed=1").id != first.id
    assert len(list(outputs.glob("code/*"))) == 1
    assert lewis_hydra.train(*PLAY, f"game.data={saved(POINTS[::-1])}").id != first.id
    assert lewis_hydra.load_run(first.id).speak(POINTS).shape == (30, 2)


def test_a_features_scale_and_origin_change_nothing():
    plain = lewis_hydra.train(*PLAY, f"game.data={saved(POINTS)}")
    moved = POINTS.astype(float) * [1e-30, 1, 1e3, 1e30] + [0, 1e9, -5, 0]
    scaled = lewis_hydra.train(*PLAY, f"game.data={saved(moved)}")
    assert scaled.history[0]["cost"] == pytest.approx(plain.history[0]["cost"], rel=1e-4)


def test_a_files_own_split_and_attributes_are_used(outputs):
    split = np.array(["Train"] * 20 + ["val"] * 4 + ["test"] * 6)
    name = saved({"Features": POINTS, "labels": np.arange(30) % 3 + 7, "split": split})
    run = lewis_hydra.train(*PLAY, f"game.data={name}")
    for file, rows in (
        ("language_validation.csv", range(20, 24)),
        ("language_test.csv", range(24, 30)),
    ):
        header, *lines = (run.path / file).read_text().splitlines()
        assert header == "a1,object,message"
        assert [line.split(",")[:2] for line in lines] == [[str(r % 3 + 7), str(r)] for r in rows]
    assert 0 <= run.result["val_acc"] <= 1


def test_reconstruction_takes_a_table():
    run = lewis_hydra.train("recipe=fast", f"game.data={saved(TABLE)}", "channel.c_len=2", *QUIET)
    assert run.result["converged"] and run.config["game"]["found"]["values"] == [3, 2]
    with pytest.raises(UserError, match="no attributes to reconstruct"):
        lewis_hydra.train(f"game.data={saved(POINTS)}")


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", ";").replace("\n", "\r\n\r\n"),
        "My objects\n\n" + TABLE.replace(",", "\t").replace("red\t10", " RED \t10"),
        TABLE.replace("blue,2", "Blue.,2.0").replace("\n", ",\n"),
        "2 0\n2 1\n0 0\n\n0 1\n1 0\n",
        "Objects\n2 0\n2 1\n0 0\n0 1\n1 0\n",
        "2,0\n2,1\n0,0\n0,1\n1,0\n2,1\n",
        "2 0 . 2 1 . 0\n0 0 . 2 0 . 1\n0 1 . 1 0 . 1\n",
    ],
    ids=[
        "table",
        "semicolons",
        "title and case",
        "retyped",
        "egg",
        "egg with a title",
        "repeats",
        "egg trials",
    ],
)
def test_text_files_give_the_same_objects(text):
    assert read(saved(text)).arrays["attributes"].tolist() == NUMBERED


@pytest.mark.parametrize(
    ("content", "released"),
    [
        ("2 0\n2 1\n0 5\n0 1\n1 0\n", "57c79b5923253b31"),
        ("2 0 . 2 1 . 0\n0 0 . 2 0 . 1\n0 1 . 1 0 . 1\n", "9da1744fb58f5809"),
        ("x,y\n" + "a,b\na,c\nb,b\nb,c\n" * 2, "e442033a9054a486"),
        ({"attributes": [[a, b] for a in "Xab" for b in ("10", "9")]}, "33a049d5be76e28c"),
        (np.random.RandomState(0).rand(20, 3).astype("f4"), "ea096f4a9de46866"),
    ],
)
def test_objects_keep_the_digest_that_the_last_release_gave_them(content, released):
    assert digest(read(saved(content)).files()) == released


@pytest.mark.parametrize("width", [2, 100])
def test_repeats_are_merged_only_if_they_agree(width):
    features = np.array([[0.0, 1], [2, 3], [-0.0, 1], [4, 5]]).repeat(width // 2, axis=1)
    objects = read(saved({"features": features, "split": ["train", "test", "train", "train"]}))
    assert objects.arrays["rows"].tolist() == [0, 1, 3]
    assert objects.arrays["frequencies"].tolist() == [2, 1, 1]
    assert objects.account.startswith("3 objects") and "repeated in 4 rows" in objects.account
    for name, column in {
        "split": ["test", "test", "train", "train"],
        "attributes": [0, 0, 1, 1],
    }.items():
        with pytest.raises(UserError, match=rf"differ in their {name} \(row 0 and row 2\)"):
            read(saved({"features": features, name: column}))


def test_an_object_in_two_test_sets_is_named_by_its_lines():
    text = "x,y,split\na,c,train\na,d,test\nb,c,train\nb,d,train\na,d,hard\n"
    with pytest.raises(UserError, match=r"split \(line 3 and line 6\)"):
        read(saved(text))


def test_the_plan_names_an_object_that_is_merged_into_another():
    objects = read(saved("name,legs,fur\ncat,4,y\nowl,2,n\ndog,4,y\n"), names="name")
    assert "merged into earlier objects that are the same: 'dog'" in objects.account


@pytest.mark.parametrize("values", [("a", "b", "A"), ("bill", "rose", "Bill")])
def test_a_key_says_whether_case_tells_values_apart(values):
    file = saved("\n".join(["word,size", *map(",".join, product(values, ("big", "small")))]))
    with pytest.raises(UserError, match=f"'{values[0]}' and '{values[2]}'.*game.keep_case=true"):
        read(file)
    assert read(file, keep_case=True).found()["values"] == [3, 2]
    assert read(file, keep_case=False).found()["inputs"] == 4


def test_json_records_are_a_table(tmp_path):
    records = [{"colour": colour, "size": size} for colour, size in words(read(saved(TABLE)))]
    (tmp_path / "a.json").write_text(json.dumps(records, indent=1))
    (tmp_path / "b.jsonl").write_text("\n".join(map(json.dumps, records)))
    for file in ("a.json", "b.jsonl"):
        assert read(file).files() == read("objects.txt").files()
    for text in ("[[0, 1], [1, 0]]", '{"cat": "red"}', "[{"):
        (tmp_path / "a.json").write_text(text)
        with pytest.raises(UserError, match="a record for each object"):
            read("a.json")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("words-no-header.csv", "game.header=false"),
        ("named-objects.csv", "'name' .* game.names=name"),
        ("concepts-wide.csv", "game.names=concept"),
        ("is-test.npz", "'is_test' .* `split`"),
        ("norms-long.tsv", "'Count' does not look like an attribute"),
    ],
)
def test_a_file_that_reads_two_ways_names_the_key(name, cause):
    with pytest.raises(UserError, match=cause):
        read(SAMPLES / name)


def test_tables_of_words():
    objects = cells("words-no-header.csv")
    assert words(read(SAMPLES / "words-no-header.csv", header=False)) == objects
    assert words(read(SAMPLES / "objects.xlsx")) == objects
    named = read(SAMPLES / "named-objects.csv", names="name")
    assert words(named) == objects and named.names.attributes == ["colour", "shape", "size"]
    assert named.names.objects == [row[0] for row in cells("named-objects.csv")[1:]]
    assert named.files() == read(SAMPLES / "objects.xlsx").files()


def test_eggs_files():
    grid = [*map(list, product("012", repeat=3))]
    assert words(read(SAMPLES / "vector-and-label.data")) == grid
    trials = read(SAMPLES / "objects-game.npz")
    assert sorted(words(trials)) == [*map(list, product("123", repeat=3))]
    assert "drawn afresh" in trials.account and "frequencies" not in trials.arrays


def test_tables_of_features():
    measured = np.array(cells("measurements.csv")[1:], dtype=float)
    german = (SAMPLES / "measurements.csv").read_text().replace(",", ";").replace(".", ",")
    for file in (SAMPLES / "measurements.csv", saved(german)):
        assert read(file).arrays["features"].tolist() == measured.tolist()
    np.savetxt("spaced.txt", measured)
    assert read("spaced.txt").arrays["features"].tolist() == measured.tolist()
    _, *rows = cells("concepts-wide.csv")
    wide = read(
        SAMPLES / "concepts-wide.csv", names="concept", attributes=["category"], features="all"
    )
    assert wide.arrays["features"].tolist() == [[*map(float, row[2:])] for row in rows]
    assert words(wide) == [row[1:2] for row in rows]
    rows = cells("word-vectors.txt", " ")
    for name in ("word-vectors.txt", "word-vectors.vec"):
        vectors = read(SAMPLES / name)
        assert vectors.names.objects == [row[0] for row in rows]
        assert vectors.arrays["features"].tolist() == [[*map(float, row[1:])] for row in rows]


def test_frequencies_from_a_column_or_from_repeats():
    _, *rows = cells("with-frequency.csv")
    listed = read(SAMPLES / "with-frequency.csv")
    assert words(listed) == [row[:2] for row in rows]
    assert listed.arrays["frequencies"].tolist() == [float(row[2]) for row in rows]
    counts = Counter(map(tuple, cells("repeated-objects.csv")[1:]))
    repeated = read(SAMPLES / "repeated-objects.csv")
    assert (
        dict(zip(map(tuple, words(repeated)), repeated.arrays["frequencies"], strict=True))
        == counts
    )
    assert "frequencies" not in read(SAMPLES / "repeated-objects.csv", frequencies="zipf").arrays
    overruled = read(SAMPLES / "with-frequency.csv", frequencies="zipf")
    assert "unused: the file's frequencies" in overruled.account
    run = lewis_hydra.train(*RECONSTRUCT, f"game.data={SAMPLES / 'with-frequency.csv'}")
    language = run.language()
    assert language["frequency"].tolist() == [float(row[2]) for row in rows]
    trained = language[language["split"] == "train"]
    weighted = np.average(trained["correct"], weights=trained["frequency"])
    assert run.result["train_acc_weighted"] == pytest.approx(weighted)


def test_the_plan_says_what_was_read():
    shutil.copy(SAMPLES / "named-objects.csv", "mine.csv")
    words = "game.data=mine.csv game.names=name game.attributes=[shape,colour] dry_run=true"
    said = lewis("launch", "recipe=fast", *words.split(), cwd=".").stdout
    assert "mine.csv: 9 objects, named 'repore'" in said and "8 train, 1 test" in said
    assert "attributes shape (3 values), colour (3 values); unused: 'size'" in said


def test_a_launch_without_data_imports_no_reader():
    code = (
        "import sys; from lewis_hydra.cli.main import main\n"
        "sys.argv = 'lewis-hydra launch recipe=fast dry_run=true'.split(); main()\n"
        "sys.exit(sorted({'pandas', 'ftfy', 'torch'} & sys.modules.keys()) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_share_that_rare_values_rule_out_is_refused():
    rows = [f"c{i % 2},s{i // 2}" for i in range(6)] + [f"c{i // 2},r{i}" for i in range(14)]
    words = [*PLAY, f"game.data={saved(chr(10).join(['x,y', *rows]))}", "game.attributes=[x,y]"]
    with pytest.raises(UserError, match=r"ask for 6 of the 20 inputs, and only 3 .* to 0\.15 "):
        lewis_hydra.train(*words, "game.test_fraction=0.3")
    run = lewis_hydra.train(*words, "game.test_fraction=0.15")
    assert (run.language()["split"] == "test").sum() == 3


def test_features_can_be_left_as_they_are():
    words = [*PLAY, f"game.data={saved(POINTS * 3 + 5)}"]
    for standardize, expected in (("true", (0, 1)), ("false", (5, 3))):
        run = lewis_hydra.train(*words, f"game.standardize={standardize}")
        task = RunParts(from_dict(run.config), Store.existing("outputs")).task
        seen = task.inputs_of(task.splits["train"])
        assert (seen.mean(), seen.std()) == pytest.approx(expected, abs=0.5)


def test_any_other_split_is_a_further_test_set():
    split = np.array(["train"] * 14 + ["Far-off"] * 6 + ["holdout"] * 5 + ["test"] * 5)
    arrays = {"features": POINTS, "labels": np.arange(30) % 2}
    run = lewis_hydra.train(*RECONSTRUCT, f"game.data={saved(arrays | {'split': split})}")
    correct = run.language().groupby("split")["correct"]
    assert correct.size().to_dict() == {"far_off": 6, "holdout": 5, "test": 5, "train": 14}
    for row in (run.result, run.history[-1], lewis_hydra.load_results().iloc[0]):
        assert {s: row[f"{s}_acc"] for s in correct.groups} == pytest.approx(
            correct.mean().to_dict()
        )
    renamed = np.where(split == "Far-off", "far", split)
    assert read("objects.npz").files() != read(saved(arrays | {"split": renamed})).files()


@pytest.mark.slow
def test_a_users_words_and_test_sets_reach_wandb(outputs):
    rows = [f"c{i // 3},{i % 3},{'train' if i else 'far'}" for i in range(9)]
    name = saved("\n".join(["colour,size,split", *rows]))
    lewis_hydra.train(*PLAY, f"game.data={name}", "wandb.mode=offline")
    (table,) = outputs.glob("wandb/**/*.table.json")
    assert json.loads(table.read_text())["data"][0][:3] == ["c0", 1, 1]
    assert b"far_acc" in next(outputs.glob("wandb/*/*.wandb")).read_bytes()


def test_images_stay_mapped_and_need_an_encoder():
    images = np.random.default_rng(0).integers(256, size=(12, 3, 8, 8), dtype=np.uint8)
    objects = read(saved(images))
    assert isinstance(objects.arrays["features"].base, np.memmap)
    assert objects.found()["image"] == [3, 8, 8] and "images of 3 x 8 x 8" in objects.account
    with pytest.raises(UserError, match=r"need .*agent\.encoder"):
        lewis_hydra.train(*PLAY, "game.data=objects.npy")
    config = Config(game=GameConfig(data="images@0", found=objects.found(), candidates=2))
    task = Discrimination(config, make_objects(config.game, objects.arrays), torch.device("cpu"))
    trained = images[task.splits["train"]].astype(float)
    mean, deviation = (f(trained, (0, 2, 3), keepdims=True) for f in (np.mean, np.std))
    assert task.inputs_of(torch.arange(12)).numpy() == pytest.approx(
        (images - mean) / deviation, abs=1e-5
    )


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("game.names=name", "there is no game.data"),
        ("game.data=objects.txt game.attributes=[hue]", "no column is called 'hue'"),
        ("game.data=objects.txt game.attributes=[size] game.features=[size]", "named twice"),
        ("game.data=objects.txt game.features=[colour]", "line 2 has 'red' under 'colour'"),
        ("game.data=objects.txt game.frequencies=data", "equally frequent"),
        ("game.data=digits game.header=false", "is for tables"),
    ],
)
def test_keys_that_do_not_fit_the_file(keys, cause):
    saved(TABLE)
    with pytest.raises(UserError, match=cause):
        lewis_hydra.train(*PLAY, *keys.split())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (np.where(np.arange(30)[:, None] == 17, np.nan, POINTS), r"features\[17\] has NaN"),
        (np.array([[1.0], [1.0, 2.0]], dtype=object), "Rows of different lengths"),
        (np.zeros((0, 4)), "it has 0 objects"),
        (np.zeros((5, 0)), r"not \[5, 0\]"),
        (np.zeros((5, 2, 2)), r"not \[5, 2, 2\]"),
        (np.ones((5, 2)), "all its objects are the same"),
        (np.array([["a"], ["b"]]), "must be real numbers"),
        (POINTS[:4], "game.candidates=5 needs more inputs than the 3"),
        ({"features": POINTS, "labels": np.arange(7)}, "30 features, 7 attributes"),
        ({"x": POINTS, "y": POINTS}, "needs an array `features` or `attributes`, and has x, y"),
        ({"features": POINTS, "split": np.arange(30) % 2}, "must say train, validation or test"),
        ({"attributes": POINTS}, "are they features"),
        ("", "it has 0 objects"),
        ("0 1\n1 0 2\n", "line 2 has an object of 3 values"),
        ("a,b\nx,\ny,z\n", "line 2 has nothing under 'b'"),
        ("name,size\ncat,1\ndog,1\nowl,2\n", "column 'name' differs in nearly every row"),
        ("x,y,Remarks\na,b,odd\na,c,\n", "'Remarks' does not look like an attribute"),
        ("x,y\n0.5,a\n1.5,b\n0.5,b\n", "'x' has fractions, and others have none"),
        ("x,y\n0.5,1.5\n1.5,n/a\n2.5,0.5\n", "line 3 has 'n/a' under 'y'"),
        ("x,y,notes\n0.5,1.5,a\n1.5,2,a\n2.5,0.5,b\n", "objects.txt: column 'notes' does not"),
        ("x;y\n1,234;2,5\n12;3,5\n", "decimals or thousands"),
        ("0,1\n1,0\n1,1\n", "game.header=false"),
        ("Objects, final\n" + "x,y\na,c\na,d\nb,c\nb,d\n", "line 2 is unlike the other rows"),
        (np.zeros((5, 8, 8, 3)), "transpose"),
        (np.zeros((2, 3, 300, 300), np.uint8), "over the limit of 200,000"),
    ],
)
def test_bad_data_is_refused_with_its_cause(content, cause, outputs):
    with pytest.raises(UserError, match=cause):
        lewis_hydra.train(*PLAY, f"game.data={saved(content)}")
    assert not outputs.exists()


@pytest.mark.parametrize("header", ["Dish name", "Name (English)", "Chef's name"])
def test_the_advice_on_a_column_of_names_can_be_pasted_into_a_shell(header):
    file = saved(f"{header},size\ncat,1\ndog,2\nowl,3\n")
    with pytest.raises(UserError) as refusal:
        read(file)
    advice = re.search(r"say (.*), or name", str(refusal.value))[1]
    typed = ["recipe=faithful", f"game.data={file}", *shlex.split(advice), "dry_run=true"]
    printed = lewis("launch", *typed, cwd=".").stdout
    assert "named 'cat', 'dog'" in printed


def test_a_missing_file_and_one_past_the_limit_are_refused(monkeypatch):
    with pytest.raises(UserError, match=r"game\.data=absent\.npy: No such file"):
        read("absent.npy")
    monkeypatch.setattr(object_files, "MAX_ARRAYS_GB", 0)
    for content in (POINTS, {"features": POINTS}):
        with pytest.raises(UserError, match="over the limit"):
            read(saved(content))
