"""What `score` and `show` advise works when it is followed, in the shell and in Python."""

import ast
import json
import re
import shlex

import numpy as np
import pytest

import lewis_hydra
from lewis_hydra.errors import UserError
from tests.support import naive
from tests.support.languages import GRID, SAID, cli
from tests.support.stores import command

SPACED = [" ".join(map(str, said)) for said in SAID]
EXPECTED = naive.topsim(GRID, SAID)


def table(messages, inputs=GRID, header="x,y,message"):
    rows = zip(inputs, messages, strict=True)
    return "\n".join([header, *(",".join([*map(str, values), said]) for values, said in rows)])


def filled(symbol):
    return table([" ".join([*map(str, said), symbol, symbol][:4]) for said in SAID])


def of_two_speakers():
    inputs = [(*meaning, pair, turn) for pair in "pq" for turn in (1, 2) for meaning in GRID]
    return table([*SPACED, *SPACED, *SPACED[::-1], *SPACED[::-1]], inputs, "x,y,pair,round,message")


PAIRS = [[said, list(meaning)] for meaning, said in zip(GRID, SAID, strict=True)]
RECORDS = [{"x": x, "y": y, "message": said} for (x, y), said in zip(GRID, SAID, strict=True)]
# A file, the options that are already given, and the topsim if the first hint is followed.
CASES = {
    "zero.csv": (filled("0"), {}, EXPECTED),
    "minus.csv": (filled("-100"), {}, EXPECTED),
    "eos.csv": (filled("<eos>"), {}, EXPECTED),
    "unspaced.csv": (table([said.replace(" ", "") for said in SPACED]), {}, EXPECTED),
    "marks.csv": (table([said.replace("4", "4.a") for said in SPACED]), {}, EXPECTED),
    "case.csv": (
        table([said.replace("1", "a").replace("2", "A") for said in SPACED]),
        {},
        EXPECTED,
    ),
    "empty.csv": (table(["", *SPACED[1:]]), {}, naive.topsim(GRID, [[], *SAID[1:]])),
    "fractions.csv": (table(SPACED, [(x + 0.5, y) for x, y in GRID]), {}, EXPECTED),
    "pairs.json": (json.dumps(PAIRS), {}, EXPECTED),
    "two-lists.json": (json.dumps({"rows": RECORDS, "losses": [1, 2]}), {}, EXPECTED),
    "pooled.csv": (of_two_speakers(), {"attributes": "x,y", "by": "round"}, EXPECTED),
}


def first(scored):
    return scored[0] if isinstance(scored, list) else scored


@pytest.mark.parametrize("name", CASES)
def test_each_hint_works_in_the_shell(tmp_path, name):
    text, given, expected = CASES[name]
    (path := tmp_path / name).write_text(text)
    options = [f"--{key}={value}" for key, value in given.items()]
    refusal = command("score", path, *options, code=2).err
    assert command("show", path, *options, code=2).err == refusal
    hints = [shlex.split(hint) for hint in re.findall(r"`(--[^`]+)`", refusal)]
    printed = [command("score", path, *options, *hint, "--format=json").out for hint in hints]
    assert first(json.loads(printed[0]))["topsim"] == pytest.approx(expected)
    for hint in hints:
        assert "Collisions" in command("show", path, *options, *hint).out


@pytest.mark.parametrize("name", CASES)
def test_each_hint_works_in_python(tmp_path, name):
    text, given, expected = CASES[name]
    (path := tmp_path / name).write_text(text)
    with pytest.raises(UserError) as refusal:
        lewis_hydra.score(path, **given)
    assert " --" not in str(refusal.value) and "`--" not in str(refusal.value)
    scored = []
    for hint in re.findall(r"`(\w+=[^`]+)`", str(refusal.value)):
        keywords = ast.parse(f"score({hint})").body[0].value.keywords
        typed = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
        scored.append(lewis_hydra.score(path, **given | typed))
    assert first(scored[0])["topsim"] == pytest.approx(expected)


def test_a_users_own_text_is_not_taken_for_an_option():
    with pytest.raises(UserError, match=r"^`metrics`: no metric is called '--end'"):
        lewis_hydra.score(GRID, SAID, metrics="--end")


@pytest.mark.parametrize("metric", ["topsim", "posdis", "bosdis", "score"])
@pytest.mark.parametrize("symbol", [0, -1])
def test_python_stops_at_messages_that_may_be_padded(metric, symbol):
    messages = np.array([[*said, symbol, symbol][:4] for said in SAID])
    measure = getattr(lewis_hydra, metric)
    with pytest.raises(UserError, match=f"say `end='{symbol}'` to cut them there"):
        measure(GRID, messages)
    if metric != "score":
        expected = getattr(naive, metric)
        assert measure(GRID, messages, end=symbol) == pytest.approx(expected(GRID, SAID))
        assert measure(GRID, messages, end="none") == pytest.approx(
            expected(GRID, messages.tolist())
        )


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_a_corpus_needs_no_header(tmp_path, separator):
    lines = [said.replace(" ", separator) for said in [*SPACED, "7", *SPACED[:3]]]
    (path := tmp_path / "corpus.txt").write_text("\r\n".join(lines[::-1]))
    assert "say `--attributes none`" in cli("score", path, code=2).err
    scored = json.loads(cli("score", path, "--attributes none --format json").out)
    assert (scored["rows"], scored["distinct_messages"]) == (16, 13)
    assert scored["message_entropy"] == pytest.approx(naive.entropy(lines))
    path.write_text("\n".join(["My corpus", *lines]))
    assert "line 1 is unlike the others" in cli("score", path, "--attributes none", code=2).err


def test_a_corpus_is_not_cut_down_to_its_first_symbols(tmp_path):
    (path := tmp_path / "corpus.txt").write_text("\n".join(SPACED))
    assert lewis_hydra.score(path, attributes="none", message=0)["distinct_messages"] == 12


@pytest.mark.parametrize("name", ["pics/o{}_c{}.png", "o{} c{}.JPG", "set/o{}c{}.dat"])
def test_a_files_name_is_one_value(tmp_path, name):
    inputs = [[name.format(*meaning)] for meaning in GRID]
    (path := tmp_path / "pictures.csv").write_text(table(SPACED, inputs, "object,message"))
    scored = lewis_hydra.score(path)
    assert scored["read_as"]["inputs"] == "1 attribute"
    assert scored["topsim"] is scored["posdis"] is scored["bosdis"] is None
