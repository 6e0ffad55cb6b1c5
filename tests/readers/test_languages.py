import csv
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import Language
from lewis_hydra.readers.languages import read_languages
from lewis_hydra.readers.options import ReadOptions
from tests.support.commands import ROOT, lewis

INPUTS = [(colour, shape) for colour in ("NA", "null", "grün") for shape in ("0", "1", "2")]
MESSAGES = [[1 + i // 3, 10 * (i % 3), 7][: 2 + i % 2] for i in range(9)]
HEADER = ["colour", "shape", "message"]


def rows(join=lambda message: " ".join(map(str, message))):
    return [[*values, join(message)] for values, message in zip(INPUTS, MESSAGES, strict=True)]


def delimited(table, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(table)
    return text.getvalue()


CLEAN = delimited([HEADER, *rows()])
FRAME = pd.DataFrame(rows(list), columns=HEADER)
WIDE = pd.concat(
    [
        FRAME[HEADER[:2]],
        pd.DataFrame([[*m, None][:3] for m in MESSAGES], columns=["m0", "m1", "m2"]),
    ],
    axis=1,
)


def check(path, inputs=INPUTS, messages=MESSAGES, **options):
    """Values are numbered as they first appear, so a faithful reading gives equal arrays."""
    read, expected = (
        read_languages(path, ReadOptions(**options))[0].language,
        Language.encode(inputs, messages),
    )
    assert read.messages.tolist() == expected.messages.tolist()
    assert read.inputs.tolist() == expected.inputs.tolist()


def saved(folder, content, name="language.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


FORMS = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": delimited([HEADER, *rows()], delimiter="\t").encode("utf-16"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": "sep=;\n" + CLEAN.replace(",", ";").replace(" ", ","),
    "title.csv": "The message of run 3, final\n\n" + CLEAN,
    "empty-rows.csv": CLEAN.replace("\n", "\n,,\n\n"),
    "headers.csv": CLEAN.replace("colour,shape,message", " Colour , SHAPE, Message "),
    "index.csv": pd.DataFrame(rows(), columns=HEADER).to_csv(),
    "dots.csv": CLEAN.replace(" ", "."),
    "commas.csv": delimited([HEADER, *rows(lambda m: ", ".join(map(str, m)))]),
    "python.csv": FRAME.to_csv(index=False),
    "tuples.csv": delimited([HEADER, *rows(tuple)]),
    "numpy.csv": delimited([HEADER, *rows(np.array)]),
    "numpy-repr.csv": delimited([HEADER, *rows(lambda m: repr(np.array(m, dtype=np.int8)))]),
    "numpy-scalars.csv": delimited([HEADER, *rows(lambda m: list(np.array(m)))]),
    "strings.csv": delimited([HEADER, *rows(lambda m: np.array(m).astype(str))]),
    "positions.csv": WIDE.to_csv(index=False),
    "positions-unordered.csv": WIDE[["m2", "colour", "m1", "shape", "m0"]].to_csv(index=False),
    "aligned.txt": WIDE.to_csv(index=False).replace(",", "   "),
    "records.json": FRAME.to_json(orient="records"),
    "columns.json": FRAME.to_json(),
    "split.json": FRAME.to_json(orient="split"),
    "wrapped.json": json.dumps({"epoch": 3, "data": FRAME.to_dict("records")}),
    "arrays.json": json.dumps({"meanings": INPUTS, "messages": MESSAGES}),
    "lines.jsonl": WIDE.to_json(orient="records", lines=True),
    "packed.tsv": "input\tmessage\n" + "".join(f"{a} {b}\t{m}\n" for a, b, m in rows()),
}


@pytest.mark.parametrize("name", FORMS)
def test_files_as_people_save_them(tmp_path, name):
    check(saved(tmp_path, FORMS[name], name))


def test_npz_with_padding(tmp_path):
    padded = [[*message, -1][:3] for message in MESSAGES]
    np.savez(tmp_path / "language.npz", inputs=INPUTS, messages=padded, epoch=3)
    check(tmp_path / "language.npz", pad="-1")


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for table in sheets:
        sheet = book.create_sheet()
        for row in table:
            sheet.append(row)
    book.save(path)
    return path


def test_xlsx(tmp_path):
    table = [["Results"], [], HEADER, *rows()]
    check(workbook(tmp_path / "one.xlsx", [["notes"]], table))
    check(workbook(tmp_path / "two.xlsx", table[:5], table), sheet="Sheet2")
    with pytest.raises(UserError, match="--sheet"):
        check(tmp_path / "two.xlsx")
    with pytest.raises(UserError, match=r"row 2.*saved as the number"):
        check(workbook(tmp_path / "numbers.xlsx", [HEADER, ["a", "b", 1.1]]))


def test_characters_and_an_end_symbol(tmp_path):
    path = saved(tmp_path, "x,y,said\n0,0,ab$a\n0,1,01\n1,0,$bb\n1,1,a\n")
    inputs = ["00", "01", "10", "11"]
    check(path, inputs, ["ab", "01", "", "a"], message=("said",), separator="chars", end="$")


def test_columns_with_numbers_for_names(tmp_path):
    table = WIDE.set_axis(["colour", "shape", 1, 2, 3], axis=1).to_csv(index=False)
    check(saved(tmp_path, "Words, by position\n" + table), message=("1", "2", "3"))


WORD = st.text("abN0é€'\",;|=#字", min_size=1, max_size=4).filter(lambda word: word.strip("\"'"))


@given(
    st.lists(st.tuples(st.tuples(WORD, WORD), st.lists(WORD, min_size=1, max_size=3)), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_text_survives_any_dialect(tmp_path_factory, language, delimiter, encoding, newline):
    table = [["a1", "a2", "message"], *([*values, " ".join(said)] for values, said in language)]
    text = delimited(table, delimiter=delimiter, lineterminator=newline)
    path = saved(tmp_path_factory.mktemp("dialect"), text.encode(encoding))
    check(path, *zip(*language, strict=True), separator="space", end="none", keep_case=True)


@given(st.sampled_from(sorted(FORMS)), st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, name, data):
    content = FORMS[name] if isinstance(FORMS[name], bytes) else FORMS[name].encode()
    at = data.draw(st.integers(0, len(content)))
    damaged = (
        content[:at]
        + data.draw(st.binary(max_size=3))
        + content[at + data.draw(st.integers(0, 9)) :]
    )
    path = saved(tmp_path_factory.mktemp("damaged"), damaged, name)
    try:
        outcome = len(read_languages(path, ReadOptions())[0].language) in range(1, 13)
    except UserError as error:
        outcome = name in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b,message\n", "no rows"),
        ("0,0,1 2\n0,1,1 3\n", "no header"),
        ("a,b,message\n0,0,1 2\n0,1,1,2\n", "line 3 has 4 cells"),
        ("a,b,message\n0,0,1 2\n\n0,,1 2\n", "line 4 has nothing under 'b'"),
        ("a,b,message\n0,0,1 2\n0,1\n", "line 3 has nothing under 'message'"),
        ('a,b,message\n0,0,"1 2\n0,1,1 2\n', "line 2 is malformed"),
        ('a,b,message\n0,0,"1 2\n0,1,1 2"\n', "line 2 opens a quote"),
        ("a,b,message\n0,0,012\n0,1,013\n", "line 2.*--separator"),
        ("a,b,message\n0,0,1 2\n0,1,1.3\n", "line 3.*--separator"),
        ("a,b,message\n0,0,[1 2]\n0,1,[1 3\n", "line 3.*not a list"),
        ("a,b,message\n0,0,[1 ... 2]\n", "line 2.*cut short"),
        ("a,b,message\n0,0,1 2\na,b,message\n", "line 3 repeats the header"),
        ("a,b,m1,m2,m3\n0,0,1,,2\n", "line 2 has an empty position"),
        ("a,b,m1,m3\n0,0,1,2\n", "not consecutive"),
        ("a,b,message,utterance\n0,0,1 2,3 4\n", "--message"),
        ("a,b,split,message\n0,0,test,1 2\n", "'split'.*--attributes"),
        ("trial,a,message\n1,0,1 2\n2,0,1 2\n3,1,1 2\n", "'trial'.*like an index"),
        ('{"a": 0, "message": [1]}\n{"a": 1, "message": [1}\n', "line 2 is not JSON"),
        ("a,b,message\n0,0," + "1 " * 300, "limit is 256"),
        ("x,message\nred,bi pe\nblue,BI po\n", "'bi' and 'BI'.*--keep-case"),
        ("x,message\na,1 2\nA,1 3\n", "'a' and 'A'.*--keep-case"),
        ("x,y,message\n0.5,1,1 2\n1.5,1,1 3\n1.5,2,1 4\n", "--input-distance"),
        ("x,message\n0,1 2\n1,1 3\n2,2 3\n#N/A,1 4\n", "'#n/a' among numbers"),
        (b"\x89PNG\0\0\x81\x8d\xff", "not text"),
    ],
)
def test_ambiguous_and_broken_files_name_the_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        read_languages(saved(tmp_path, content), ReadOptions())


def test_letter_case_tells_no_values_apart_unless_asked(tmp_path):
    path = saved(tmp_path, "x,message\ncircle,a b\nCIRCLE,a a\nCircle.,b b\n")
    check(path, [["circle"]] * 3, ["ab", "aa", "bb"])
    check(path, [["circle"], ["CIRCLE"], ["Circle."]], ["ab", "aa", "bb"], keep_case=True)


def test_oversized_and_executable_files_are_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(101 * 10**6)
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w") as archive:
        archive.writestr("messages.npy", b"")
        archive.filelist[0].file_size = 10**9
    np.savez(tmp_path / "pickled.npz", inputs=INPUTS, messages=np.array(MESSAGES, dtype=object))
    for name, cause in {
        "huge.csv": "100 MB",
        "bomb.npz": "400 MB",
        "pickled.npz": "pickled",
    }.items():
        with pytest.raises(UserError, match=cause):
            read_languages(tmp_path / name, ReadOptions())


def test_score_prints_one_object_and_how_it_read_the_file():
    table4 = ROOT / "tests/data/table4_languages.csv"
    done = lewis("score", table4, "--attributes", "a1,a2", "--message", "lang3", "--format", "json")
    scores = json.loads(done.stdout)
    assert [scores[m] for m in ("topsim", "posdis", "bosdis")] == pytest.approx(
        [0.7454, 0.4292, 1], abs=1e-4
    )
    assert scores["read_as"]["ignored"] == ["lang1", "lang2"]


def test_one_bad_file_does_not_stop_the_others(tmp_path):
    saved(tmp_path, CLEAN, "=good.csv")
    done = lewis("score", "missing.csv", "=good.csv", "--format", "csv", code=2, cwd=tmp_path)
    assert "missing.csv: No such file" in done.stderr
    assert done.stdout.splitlines()[1].startswith("'=good.csv,9,")


def test_the_advice_to_pool_within_languages_works(tmp_path):
    rows = [f"{r},{pair},{x},{x} {pair}" for r in (1, 2) for pair in "pq" for x in "abc"]
    path = saved(tmp_path, "\n".join(["round,pair,x,message", *rows]))
    with pytest.raises(UserError, match=r"`--by round,none`$"):
        read_languages(path, ReadOptions(attributes=("x",), by=("round",)))
    readings = read_languages(path, ReadOptions(attributes=("x",), by=("round", "none")))
    assert [(each.group, len(each.language)) for each in readings] == [
        ({"round": r}, 6) for r in (1, 2)
    ]
