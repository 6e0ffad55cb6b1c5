"""`score`, also from Python, on files in the shapes that researchers publish."""

import csv
import io
import json
import os
import pickle
import re
import sys
import types
from dataclasses import make_dataclass

import numpy as np
import pandas as pd
import pytest
import torch

import lewis_hydra
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import Language, padded
from lewis_hydra.metrics.registry import expand, scores_in
from lewis_hydra.metrics.scores import score
from lewis_hydra.store.languages import to_csv
from tests.support import naive
from tests.support.languages import FILES, GRID, OPTIONS, SAID, WORDS, cli

EXPECTED = json.loads((FILES / "expected.json").read_text())
DELIMITERS = {name: "," for name in OPTIONS if name.endswith(".csv")}
DELIMITERS |= {"egg-external.txt": ";", "trial-log.txt": "\t"}
ONE_HOT = np.hstack([np.eye(3)[np.array(GRID)[:, 0]], np.eye(4)[np.array(GRID)[:, 1]]])


def assert_published(scored, name):
    expected = EXPECTED[name].get("groups") or {"": EXPECTED[name]["values"]}
    records = scored if "groups" in EXPECTED[name] else [scored]
    for record, (group, values) in zip(records, expected.items(), strict=True):
        assert {key: record[key] for key in values} == pytest.approx(values, abs=1e-8)
        labels = [f"{key}={record[key]}" for key in ("Chain", "Gen") if key in record]
        assert record.get("Lexicon", ",".join(labels)).lower() == group.lower()


def assert_naive(scored, inputs=GRID, messages=SAID):
    for metric in ("topsim", "posdis", "bosdis"):
        assert scored[metric] == pytest.approx(getattr(naive, metric)(inputs, messages))


@pytest.mark.parametrize("name", OPTIONS)
def test_published_shapes(name):
    printed = cli("score", FILES / name, OPTIONS[name], "--format json")
    assert_published(json.loads(printed.out), name)
    assert printed.err == ""


@pytest.mark.parametrize("name", DELIMITERS)
def test_published_shapes_saved_otherwise(tmp_path, name):
    rows = list(csv.reader((FILES / name).read_text().splitlines(), delimiter=DELIMITERS[name]))
    for delimiter, table in (
        *((delimiter, rows) for delimiter in ",;\t|"),
        (",", [[cell.upper() for cell in row] for row in rows]),
        (",", [line for row in rows for line in (row, [], [""] * len(row))]),
        (";", [["Words of study 2, final"], ["message"], [], *rows]),
    ):
        csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(table)
        (tmp_path / name).write_text(text.getvalue())
        printed = cli("score", tmp_path / name, OPTIONS[name], "--format json")
        assert_published(json.loads(printed.out), name)


@pytest.mark.parametrize(
    ("name", "options", "code", "said"),
    [
        ("many-languages.csv", "", 2, "'Lexicon' .*--by"),
        ("many-languages.csv", WORDS, 2, "'Lexicon'.* several languages.*--by none"),
        ("many-languages.csv", f"{WORDS} --by none", 0, "^$"),
        ("many-languages.csv", "--by Lexicon", 2, "'Picture.ID' .*index"),
        ("chains.csv", "", 2, "'Chain' .*--by"),
        ("chains.csv", WORDS, 2, "'Chain', 'Gen' may be of several"),
        ("chains.csv", "--by Chain --separator chars", 2, "'Gen', 'Liking' .*--attributes"),
        ("chains.csv", "--where Gen=7", 2, "no row has Gen=7; there are '1', '2'"),
        ("chains.csv", "--by Round", 2, "--by: no column is called 'Round'"),
        ("one-hot.npz", "--one-hot 4,3", 2, "7 bits, and not blocks of 4,3"),
        ("one-hot.npz", "--one-hot 0", 2, "numbers of values"),
        ("api-spaced.csv", "--one-hot 3,4", 2, "not bits"),
        ("api-spaced.csv", "--input-distance cosine", 2, "finite numbers"),
        ("api-spaced.csv", "--end 0", 0, "no message has the symbol '0'"),
        ("api-spaced.csv", "--threshold 1", 2, "--metrics harris"),
        ("api-spaced.csv", "--metrics harris --threshold nan", 2, "bits from 0 up"),
        ("api-spaced.csv", "--metrics haris", 2, "did you mean harris"),
        ("vector-and-extras.csv", "", 2, "'object' .*'mask' .*--attributes"),
        ("egg-external.txt", "", 2, "'receiver_output' .*--attributes"),
        ("egg-external.txt", "--attributes sender_input", 2, "--end 0"),
        (
            "trial-log.txt",
            "--message Typed --attributes Animal",
            2,
            "line 5 has nothing under 'Typed'.*--where",
        ),
        ("pairs.jsonl", "", 2, "--message 0 --attributes 1"),
        ("nested-pairs.json", "", 2, "--message 0 --attributes 1"),
        ("nested-pairs.json", "--message 0 --attributes 1", 2, "or 'glossary'.*--sheet"),
        ("several-speakers.csv", "", 2, "'speaker' .*--by"),
        ("uncut-ends.csv", "", 2, "`--end 0` .*`--end none`"),
        ("lexicon-map.json", "", 2, "map from names .* a record for each input"),
        ("points-in-cells.tsv", "", 2, "no header .* one value in each cell"),
        ("points-in-cells.tsv", "--message 0 --features 1,2", 2, "'374,460'"),
        ("egg-channel.txt", "", 2, "printed log.*save an Interaction"),
        ("egg-objects.msg", "", 2, "printed log.*save an Interaction"),
        ("egg-blocks.txt", "", 2, "printed log.*save an Interaction"),
    ],
)
def test_no_guess_is_silent(name, options, code, said):
    assert re.search(said, cli("score", FILES / name, options, code=code).err)


def test_pooled_languages_are_noticed_whatever_their_columns_are_called():
    frame = pd.read_csv(FILES / "many-languages.csv").rename(columns={"Lexicon": "x", "Team": "y"})
    with pytest.raises(UserError, match="'y', 'Regularity'"):
        lewis_hydra.score(frame, separator="chars")
    with pytest.raises(UserError, match="differ in 'x'"):
        lewis_hydra.score(frame, separator="chars", attributes=["Animal", "Action"])


def test_the_named_option_gives_the_true_score():
    speakers = lewis_hydra.score(FILES / "several-speakers.csv", by="speaker")
    assert [each["topsim"] for each in speakers] == pytest.approx([1] * 4)
    assert lewis_hydra.score(FILES / "uncut-ends.csv", end=0)["topsim"] == pytest.approx(1)


def test_files_that_need_no_option(tmp_path):
    frame = pd.read_csv(FILES / "frame-with-index.csv")
    inputs, said = frame[["p1", "p2"]].to_numpy().tolist(), frame["message"].str.split().tolist()
    assert_naive(lewis_hydra.score(FILES / "frame-with-index.csv"), inputs, said)
    assert "from one-hot blocks of 3, 4" in cli("score", FILES / "one-hot.npz").out
    episodes = lewis_hydra.score(FILES / "long-episodes.jsonl", metrics="length")
    assert (episodes["message_entropy"], episodes["mean_length"]) == pytest.approx(
        (3.585, 180), 1e-3
    )
    speakers = json.loads(cli("score", FILES / "population-messages.npy", "--format json").out)
    entropies = [
        naive.entropy([*map(tuple, m)]) for m in np.load(FILES / "population-messages.npy")
    ]
    assert [each["speaker"] for each in speakers] == [1, 2]
    assert [each["message_entropy"] for each in speakers] == pytest.approx(entropies)
    (tmp_path / "strings.jsonl").write_text('"a b"\n"a c"\n')
    assert "a record for each input" in cli("score", tmp_path / "strings.jsonl", code=2).err


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("api-spaced.csv", {}),
        ("printed-vector.csv", {}),
        ("chains.csv", {"by": ["Chain", "Gen"], "attributes": "Animal,Action", "separator": ""}),
        ("trial-log.txt", {"message": "Typed", "where": {"Phase": "recall"}, "separator": "chars"}),
    ],
)
def test_python_agrees_with_the_command(name, options):
    printed = cli("score", FILES / name, OPTIONS[name], "--metrics all --format json").out
    assert lewis_hydra.score(FILES / name, metrics="all", **options) == json.loads(printed)
    frame = pd.read_csv(FILES / name, sep=DELIMITERS[name], skiprows=3 * ("log" in name))
    assert_published(lewis_hydra.score(frame, **options), name)


def test_arrays_are_read_as_files_are():
    frame, arrays = pd.read_csv(FILES / "api-spaced.csv"), np.load(FILES / "one-hot.npz")
    vectors = pd.read_csv(FILES / "printed-vector.csv")
    joined = frame["Animal"] + " " + frame["Action"]
    for name, inputs, messages in (
        ("api-spaced.csv", frame[["Animal", "Action"]], frame["message"]),
        ("api-spaced.csv", joined, frame[["message"]]),
        ("api-spaced.csv", joined.to_frame("meaning"), frame["message"]),
        (
            "api-spaced.csv",
            pd.get_dummies(frame[["Animal", "Action"]]),
            frame["message"].str.split(),
        ),
        ("api-spaced.csv", frame[["Animal", "Action"]], frame["message"].str.split(expand=True)),
        ("printed-vector.csv", vectors[["sender_input"]], vectors["message"]),
        ("one-hot.npz", arrays["sender_input"], arrays["message"]),
        ("one-hot.npz", torch.tensor(arrays["sender_input"]), torch.eye(20)[arrays["message"]]),
    ):
        assert_published(lewis_hydra.score(inputs, messages), name)
        for metric in ("topsim", "posdis", "bosdis"):
            ours = getattr(lewis_hydra, metric)(inputs, messages)
            assert ours == pytest.approx(EXPECTED[name]["values"][metric])


def test_python_takes_what_it_always_took():
    wide = np.random.default_rng(0).integers(3, size=(12, 70))
    for inputs, messages in (
        ([f"{a}{b}" for a, b in GRID], ["".join(map(str, said)) for said in SAID]),
        ([(a or None, (b, b)) for a, b in GRID], [bytes(said) for said in SAID]),
        (GRID, [said * 100 for said in SAID]),
        (wide.tolist(), SAID),
    ):
        assert lewis_hydra.posdis(iter(inputs), messages) == pytest.approx(
            naive.posdis(inputs, messages)
        )
    assert lewis_hydra.topsim([], []) is None


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ([[1, 2]], {}, "a path or a pandas DataFrame"),
        ([GRID, SAID], {"by": "x"}, "not for arrays"),
        ([GRID, SAID], {"metric": "all"}, "no option metric"),
        ([GRID, SAID], {"message_distance": "cosine"}, "one of edit"),
        ([GRID, SAID], {"frequency": [1, 2]}, "2 frequencies but 12 messages"),
        ([GRID, SAID], {"frequency": [-1] * 12}, "from 0 up"),
        ([FILES / "chains.csv"], {"where": "Gen=1"}, "takes a mapping"),
    ],
)
def test_python_refuses_what_it_cannot_use(arguments, options, cause):
    with pytest.raises(UserError, match=cause):
        lewis_hydra.score(*arguments, **options)


def test_by_gives_a_tidy_table():
    options = OPTIONS["chains.csv"], "--metrics length"
    frame = pd.read_csv(
        io.StringIO(cli("score", FILES / "chains.csv", *options, "--format csv").out)
    )
    assert_published(frame.to_dict("records"), "chains.csv")
    assert re.search(r"\n +2 +2 +12 +0\.558 ", cli("score", FILES / "chains.csv", *options).out)


def test_rows_without_names(tmp_path):
    lines = [f"{a},{b},{' '.join(map(str, said))}" for (a, b), said in zip(GRID, SAID, strict=True)]
    for top in ([], ["My study", ""], ["x,y,message"]):
        (path := tmp_path / "rows.csv").write_text("\n".join([*top, *lines]))
        assert_naive(lewis_hydra.score(path, attributes=[0, 1], message=2))
    path.write_text("\n".join(["0,1,2", *lines]))
    assert_naive(lewis_hydra.score(path, attributes=[0, 1], message=2))
    path.write_text("\n".join(["x,y,said", *lines]))
    with pytest.raises(UserError, match="line 1 looks like a header"):
        lewis_hydra.score(path, attributes=[0, 1], message=2)


def test_a_corpus_gets_the_metrics_that_need_no_inputs(tmp_path):
    corpus = [[1, 2]] * 3 + [[1, 2, 3]] * 2 + [[4, 5, 6, 7]]
    (tmp_path / "a.jsonl").write_text("\n".join(map(str, corpus)))
    (tmp_path / "b.json").write_text(json.dumps({"corpus": corpus}))
    (tmp_path / "c.csv").write_text(
        "\n".join(["Message", *(" ".join(map(str, m)) for m in corpus)])
    )
    np.save(tmp_path / "d.npy", np.asfortranarray([[*m, 0, 0][:4] for m in corpus]))
    each = [lewis_hydra.score(f, metrics="all", end=0) for f in sorted(tmp_path.iterdir())]
    for scored in (*each, lewis_hydra.score(None, corpus, metrics="all")):
        assert scored["message_entropy"] == pytest.approx(naive.entropy(list(map(tuple, corpus))))
        assert (scored["mean_length"], scored["abbreviation_p"]) == pytest.approx((16 / 6, 1 / 6))
        assert scored["undefined"]["topsim"] == "the messages come without inputs"


def test_continuous_features(tmp_path):
    features = np.array(GRID) + np.random.default_rng(0).normal(size=(12, 2))
    expected = naive.topsim(features.tolist(), SAID, "cosine")
    assert lewis_hydra.topsim(features, SAID) == pytest.approx(expected)
    frame = pd.DataFrame(GRID, columns=["x", "y"]).assign(seen=list(features), message=SAID)
    frame.to_csv(tmp_path / "features.csv", index=False)
    for source in (frame, tmp_path / "features.csv"):
        scored = lewis_hydra.score(source, attributes="x,y", features="seen")
        assert (scored["topsim"], scored["posdis"]) == pytest.approx(
            (expected, naive.posdis(GRID, SAID))
        )
    with pytest.raises(UserError, match="fractions: say `input_distance='hamming'`"):
        lewis_hydra.score(np.array(GRID) / 2, SAID)  # these recur, so they may be labels
    assert_naive(lewis_hydra.score(np.array(GRID) / 2, SAID, input_distance="hamming"))


def test_continuous_messages_are_refused():
    with pytest.raises(UserError, match="likeliest symbols"):
        lewis_hydra.topsim(GRID, np.random.default_rng(0).random((12, 3)))


def test_frequencies_from_a_column():
    weights = 1 / np.arange(1, 13)
    frame = pd.DataFrame(GRID, columns=["x", "y"]).assign(Frequency=weights, message=SAID)
    for scored in (
        lewis_hydra.score(frame, metrics="length"),
        lewis_hydra.score(
            frame.rename(columns={"Frequency": "p"}), metrics="length", frequency="p"
        ),
        lewis_hydra.score(GRID, SAID, metrics="length", frequency=weights),
    ):
        assert_naive(scored)
        assert scored["mean_length_weighted"] == pytest.approx(
            np.average([*map(len, SAID)], weights=weights)
        )


@pytest.fixture
def interaction(tmp_path):
    """Saves fields as EGG does, and leaves no EGG behind to import."""

    def save(zipped=True, **fields):
        with pytest.MonkeyPatch.context() as patch:
            for name in ("egg", "egg.core", "egg.core.interaction"):
                patch.setitem(sys.modules, name, module := types.ModuleType(name))
            module.Interaction = make_dataclass("Interaction", list(fields))
            module.Interaction.__module__ = name
            path = tmp_path / "interaction_gpu0"
            torch.save(module.Interaction(**fields), path, _use_new_zipfile_serialization=zipped)
        return path

    return save


def test_interactions(interaction):
    raw = [[*said, 0, 5][:4] for said in SAID]
    soft = (4 * torch.eye(9)[torch.tensor(raw)]).requires_grad_().softmax(-1)
    fields = {
        "sender_input": torch.tensor(ONE_HOT),
        "labels": torch.tensor(GRID),
        "aux_input": None,
    }
    fields |= {"receiver_output": torch.zeros(12, 4, 7), "aux": {"acc": torch.ones(3)}}
    for message in (torch.tensor(raw), soft, soft.bfloat16()):
        assert_naive(lewis_hydra.score(interaction(message=message, **fields)))
    path = interaction(zipped=False, message=soft, **fields | {"sender_input": None})
    assert_naive(lewis_hydra.score(path, attributes="labels", end="none"), messages=raw)
    with pytest.raises(UserError, match="attributes='labels'"):
        lewis_hydra.score(path)
    with pytest.raises(UserError, match=r"sender_input is \[12, 2, 3\], where \[rows"):
        lewis_hydra.score(interaction(message=soft, sender_input=torch.arange(72).view(12, 2, 3)))
    lone = [[10 * a] for a, _ in GRID]
    for message in (torch.tensor(lone)[:, 0], torch.eye(21)[torch.tensor(lone)[:, 0]]):
        assert_naive(lewis_hydra.score(interaction(message=message, **fields)), messages=lone)


def test_nothing_in_an_interaction_runs(interaction, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(UserError, match=r"mkdir, which could run code"):
        lewis_hydra.score(interaction(message=torch.tensor(GRID), aux=MakesAFolder()))
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    (tmp_path / "cut.pt").write_bytes((FILES / "egg-interaction.pt").read_bytes()[:2000])
    for name in ("plain.pkl", "cut.pt"):
        with pytest.raises(UserError, match=name):
            lewis_hydra.score(tmp_path / name)
    with pytest.raises(UserError, match="limit"):
        lewis_hydra.score(interaction(message=torch.zeros(1).expand(10**6, 10**6)))
    assert not (tmp_path / "ran").exists()


def test_a_runs_file_with_empty_messages_outside_its_folder(tmp_path):
    said = [[10 + a] * (b % 2) for a, b in GRID]
    weights, objects = 1 / np.arange(1, 13), np.arange(12) * 3
    for messages in (said, [message * 2 for message in said]):
        symbols = padded([s for m in messages for s in m], np.array([*map(len, messages)]))
        language = Language(np.array(GRID), symbols, weights=weights)
        (tmp_path / "language.csv").write_bytes(to_csv(language, objects))
        scored = lewis_hydra.score(tmp_path / "language.csv", metrics="all", allow_empty=True)
        assert_naive(scored, messages=messages)
        assert scores_in(scored) == pytest.approx(scores_in(score(language, more=expand("all"))))


def test_a_participant_column_stops_the_reading_only_if_it_pools_languages(tmp_path):
    rows = ["red,box,a x", "red,ball,a y", "blue,box,b x", "blue,ball,b y"]
    lines = ["participant,colour,shape,message", *(f"p1,{row}" for row in rows)]
    (path := tmp_path / "one.csv").write_text("\n".join(lines))
    assert lewis_hydra.score(path)["posdis"] == 1
    path.write_text("\n".join([*lines, *(f"p2,{row}" for row in rows)]))
    with pytest.raises(lewis_hydra.UserError, match=r"'participant'.*`by`"):
        lewis_hydra.score(path)
