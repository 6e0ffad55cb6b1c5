import csv
import subprocess
import sys
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lewis_hydra
from lewis_hydra.metrics import harris
from lewis_hydra.metrics.dictionary import dictionary
from lewis_hydra.metrics.language import PAD, Language, padded
from lewis_hydra.metrics.options import DISTANCES
from lewis_hydra.metrics.registry import LENGTH, expand, metric_of, scores_in
from lewis_hydra.metrics.scores import chance, score, score_senders
from tests.support import naive
from tests.support.commands import ROOT

METRICS = ("topsim", "posdis", "bosdis")
GRID = [(a, b) for a in range(6) for b in range(6)]
ALL = expand("all")
FOUR, FIVE = ([(a, b) for a in range(n) for b in range(n)] for n in (4, 5))
WRITTEN = {
    "A": "000 001 002 003 010 011 012 013 200 201 202 203 210 211 212 213",
    "B": "000 001 002 003 120 121 122 123 230 231 232 233 310 311 321 321",
    "C": "004 005 006 007 141 151 161 171 242 252 262 272 343 335 336 337",
}
LANGUAGES = {
    **{name: (FOUR, messages.split()) for name, messages in WRITTEN.items()},
    "Own": (FIVE, [(i, 5 + j) for i, j in FIVE]),
    "Shared": (FIVE, FIVE),
    "Mixed": (FIVE, [((i - j) % 10, (i + j) % 10) for i, j in FIVE]),
}


@st.composite
def languages(draw, rows=25):
    attributes = draw(st.integers(1, 3))
    shortest, longest = draw(st.sampled_from([(0, 5), (attributes, attributes), (4, 8)]))
    said = st.lists(st.integers(0, 3), min_size=shortest, max_size=longest)
    row = st.tuples(st.tuples(*[st.integers(2, 5)] * attributes), said)
    return tuple(zip(*draw(st.lists(row, min_size=1, max_size=rows)), strict=True))


def scored(inputs, messages, names=("topsim", "posdis", "bosdis", *ALL), **options):
    return score(Language.encode(inputs, messages), usual=names, **options)


def of_lengths(lengths, weights):
    messages = padded([0] * sum(lengths), np.array(lengths))
    language = Language(np.arange(len(lengths))[:, None], messages, weights=np.array(weights))
    return score(language, usual=LENGTH)


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("lang1", (0.8171, 1.0, 0.4156)),
        ("lang2", (0.7482, 0.7949, 0.1007)),
        ("lang3", (0.7454, 0.4292, 1.0)),
    ],
)
def test_table_4(name, published):
    rows = list(csv.DictReader((ROOT / "tests/data/table4_languages.csv").read_text().splitlines()))
    inputs, messages = [(r["a1"], r["a2"]) for r in rows], [r[name].split() for r in rows]
    ours = [getattr(lewis_hydra, metric)(inputs, messages) for metric in METRICS]
    assert ours == pytest.approx(published, abs=1e-4)


@pytest.mark.parametrize("metric", METRICS)
@given(language=languages())
def test_metrics_equal_their_definitions(metric, language):
    expected = getattr(naive, metric)(*language)
    ours = getattr(lewis_hydra, metric)(*language, end="none")
    assert ours == pytest.approx(expected, abs=1e-9)


def test_topsim_across_blocks_with_a_large_vocabulary():
    random = np.random.default_rng(0)
    inputs = random.integers(20, size=(300, 3))
    messages = (inputs * 15 + random.integers(2, size=(300, 3)))[:, [0, 2, 1, 1]]
    expected = naive.topsim(inputs.tolist(), messages.tolist())
    assert score(Language(inputs, messages))["topsim"] == pytest.approx(expected, abs=1e-12)


def test_undefined_metrics_are_null_with_a_reason():
    scores = score(Language.encode(GRID, ["aa"] * len(GRID)))
    assert [scores[metric] for metric in METRICS] == [None] * 3
    assert set(scores["undefined"]) == set(METRICS)
    assert (scores["distinct_messages"], scores["message_entropy"]) == (1, 0)


def test_message_entropy_is_in_bits():
    scores = score(Language.encode([[0], [1], [2], [3]], ["a", "a", "b", "c"]))
    assert (scores["distinct_messages"], scores["message_entropy"]) == (3, pytest.approx(1.5))
    assert scores["undefined"]["posdis"] == "fewer than two attributes vary"


def test_a_sampled_topsim_is_seeded_and_says_so(monkeypatch):
    language = Language.encode(GRID, np.random.default_rng(0).integers(3, size=(36, 3)))
    assert score(language)["topsim_sample"] is None
    monkeypatch.setattr("lewis_hydra.metrics.topsim.EXACT_UP_TO", 20)
    assert score(language)["topsim_sample"] == {"rows": 20, "seed": 0}
    assert (
        score(language)["topsim"] == score(language)["topsim"] != score(language, seed=1)["topsim"]
    )


def test_the_permutation_baseline_tells_structure_from_chance():
    structured = chance(Language.encode(GRID, GRID), 99, seed=0)
    dealt = np.random.default_rng(0).permutation(GRID)
    arbitrary = chance(Language.encode(GRID, dealt), 99, seed=0)
    assert structured["topsim"]["p"] == structured["posdis"]["p"] == 0.01
    assert abs(structured["topsim"]["mean"]) < 0.02
    assert arbitrary["topsim"]["p"] > 0.05


@pytest.mark.parametrize(
    ("inputs", "messages", "cause"),
    [
        ([[0, 1]], [[0], [1]], "1 inputs but 2 messages"),
        ([0, 1], [[0], [1]], "two-dimensional"),
        ([[0, 1], [0]], [[0], [1]], "same number of attributes"),
        ([[0, 1]], [[float("nan")]], "NaN"),
    ],
)
def test_malformed_arrays_are_refused(inputs, messages, cause):
    with pytest.raises(lewis_hydra.UserError, match=cause):
        lewis_hydra.posdis(inputs, messages)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("A", {"topsim": 0.8171, "posdis": 1, "bosdis": 0.4156, "concept_best_matching": 25 / 48}),
        (
            "B",
            {"topsim": 0.7395, "posdis": 0.819, "bosdis": 0.1198, "concept_best_matching": 26 / 48},
        ),
        ("C", {"topsim": 0.7454, "posdis": 0.4292, "bosdis": 1, "concept_best_matching": 1}),
        ("Own", {"context_independence": 0.25, "conflict_count": 0, "concept_best_matching": 1}),
        (
            "Shared",
            {"context_independence": 0.18, "conflict_count": 0, "concept_best_matching": 0.6},
        ),
        ("Mixed", {"conflict_count": 32, "concept_best_matching": 0.34}),
    ],
)
def test_known_languages(name, expected):
    ours = lewis_hydra.score(*LANGUAGES[name], metrics="all", separator="chars")
    assert {metric: ours[metric] for metric in expected} == pytest.approx(expected, abs=1e-4)
    for metric in expected:
        assert ours[metric] == pytest.approx(getattr(naive, metric)(*LANGUAGES[name]))


@pytest.mark.parametrize(("name", "expected"), [("A", 0.4228), ("B", 0.1598), ("C", 1)])
def test_bosdis_without_symbol_0_as_in_egg(name, expected):
    assert lewis_hydra.bosdis(*LANGUAGES[name], pad=0) == pytest.approx(expected, abs=1e-4)


def test_what_follows_the_end_symbol():
    inputs = [(a, b) for a in range(2) for b in range(3)]
    raw = ["1030", "1200", "1330", "2010", "2200", "2330"]
    zeroed = [said.partition("0")[0].ljust(4, "0") for said in raw]
    for messages, expected in ((raw, (0.7282, 0.8764, 0.3038)), (zeroed, (0.7705, 1, 0.6853))):
        ours = lewis_hydra.score(inputs, messages, end="none")
        without_0 = lewis_hydra.bosdis(inputs, messages, pad=0)
        assert (ours["topsim"], ours["posdis"], without_0) == pytest.approx(expected, abs=1e-4)
    assert lewis_hydra.topsim(inputs, raw, end=0) == pytest.approx(0.6198, abs=1e-4)
    normalized = lewis_hydra.topsim(inputs, raw, end=0, message_distance="normalized")
    assert normalized == pytest.approx(0.6680, abs=1e-4)


@given(language=languages())
def test_symbols_and_concepts_equal_their_definitions(language):
    names = ("context_independence", "conflict_count", "concept_best_matching")
    ours = scored(*language, names)
    for metric in names:
        assert ours[metric] == pytest.approx(getattr(naive, metric)(*language))


def test_ami_of_known_labels():
    ours = scored([[value] for value in "000111"], "001122")
    assert ours["ami"] == ours["ami_a1"] == pytest.approx(0.2988, abs=1e-4)
    assert scored(GRID, GRID)["ami"] == 0
    assert scored(GRID, [[a] for a, _ in GRID])["ami_a1"] == pytest.approx(1)


@given(language=languages(rows=6))
def test_ami_equals_its_definition(language):
    inputs, messages = language
    ours, whole = scored(*language, ["ami"]), list(map(tuple, messages))
    expected = [
        naive.adjusted_information(whole, column) if len(set(column)) > 1 else None
        for column in zip(*inputs, strict=True)
    ]
    assert [ours.get(f"ami_a{i + 1}") for i in range(len(expected))] == pytest.approx(expected)


def test_harris_on_known_corpora():
    first, second = "1256 1278 3456 3478", "011 012 013 011 411 213 412 314 115"
    for corpus, rows, segments in ((first, [0, 1, 2, 3], 4), (second, [0, 1, 2, 3, 4, 6], 8)):
        language = Language.encode([()] * len(corpus.split()), corpus.split())
        cuts = np.argwhere(harris.boundaries(language.messages, 0.5)).tolist()
        assert cuts == [[row, 1] for row in rows]
        assert score(language, more=ALL, threshold=0.5)["harris_segments"] == segments
    # The reference that the next test trusts.
    n = naive.substrings(first.split())
    entropies = [(len(s), naive.branching_entropy(n, s)) for s in n.elements()]
    mean = [fmean(h for length, h in entropies if length == k) for k in range(3)]
    assert mean == pytest.approx([3, 0.25, 1 / 3])
    h = naive.branching_entropy(naive.substrings(second.split()), ("1",))
    assert h == pytest.approx(1.9234, abs=1e-4)


@given(language=languages(), threshold=st.sampled_from([0, 0.25, 0.5, 1]))
def test_harris_equals_its_definition(language, threshold):
    ours = scored(*language, expand("harris"), threshold=threshold)
    segments = naive.harris_segments(language[1], threshold)
    assert ours["harris_cuts"] == pytest.approx(fmean(max(0, len(s) - 1) for s in segments))
    assert ours["harris_segments"] == len({segment for said in segments for segment in said})
    assert ours["harris_topsim"] == pytest.approx(naive.topsim(language[0], segments), abs=1e-9)


def test_harris_finds_words_that_random_cuts_miss():
    words = [
        f"{a}{b}{c}" for a, b, c in zip("abcdefghijkl", "mnopqrstuvwx", "ABCDEFGHIJKL", strict=True)
    ]
    ours = scored(GRID, [words[a] + words[6 + b] for a, b in GRID])
    assert (ours["harris_cuts"], ours["harris_segments"], ours["harris_topsim"]) == (1, 12, 1)
    assert ours["harris_random_topsim"] < 0.7


def test_known_lengths():
    ours = of_lengths([1, 2, 2, 3], 1 / np.arange(1, 5))
    assert [ours[name] for name in LENGTH] == pytest.approx([2, 1.64, 2 / 24])
    # The optimal code of 39 symbols and an end, which is counted.
    for n, means in ((1000, [2.959, 2.295]), (100, [2.590, 1.982])):
        ours = of_lengths([1, *[2] * 39, *[3] * (n - 40)], 1 / np.arange(1, n + 1))
        assert [ours[name] for name in LENGTH] == pytest.approx([*means, 0.001], abs=5e-4)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 9)), min_size=1, max_size=6))
def test_abbreviation_equals_its_definition(rows):
    lengths, weights = zip(*rows, strict=True)
    varies = len(set(lengths)) > 1 and len(set(weights)) > 1
    expected = naive.abbreviation_p(lengths, weights) if varies else None
    assert of_lengths(lengths, weights)["abbreviation_p"] == pytest.approx(expected)
    corpus = [[i] * (1 + length) for i, (length, times) in enumerate(rows) for _ in range(times)]
    assert scored([()] * len(corpus), corpus, LENGTH)["abbreviation_p"] == pytest.approx(expected)


def test_sampled_shuffles_approach_the_exact_share():
    """One short message among 40: it must fall on one of the 10 commonest inputs."""
    ours = of_lengths([1 if rank == 10 else 2 for rank in range(1, 41)], 1 / np.arange(1, 41))
    assert ours["abbreviation_p"] == pytest.approx(10 / 40, abs=0.04)


@given(languages(), *map(st.sampled_from, DISTANCES.values()))
def test_topsim_with_every_distance(language, between, among):
    inputs, messages = np.array(language[0]) - 3, language[1]  # some are all zeros
    expected = naive.topsim(inputs.tolist(), messages, between, among)
    options = {"input_distance": between, "message_distance": among, "one_hot": "none"}
    assert lewis_hydra.topsim(inputs, messages, end="none", **options) == pytest.approx(
        expected, abs=1e-9
    )
    name = f"topsim_{between}_{among}"
    both = replace(Language.encode(*language), features=inputs)
    assert score(both, usual=[name])[name] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_features_on_any_scale(scale):
    features = np.random.default_rng(0).normal(size=(30, 4))
    messages = (features > 0).astype(int)
    language = Language(np.zeros((30, 0), dtype=int), messages, features * scale)
    ours = score(language, more=["topsim_euclidean_edit", "ami"])
    assert ours["topsim"] == pytest.approx(naive.topsim(features, messages, "cosine"))
    assert ours["topsim_euclidean_edit"] == pytest.approx(
        naive.topsim(features, messages, "euclidean")
    )
    assert ours["undefined"] == dict.fromkeys(
        ["posdis", "bosdis", "ami"], "the inputs are features, without attributes"
    )


def test_only_a_sample_of_many_features_is_ever_loaded(monkeypatch):
    monkeypatch.setattr("lewis_hydra.metrics.topsim.RANKED_UP_TO", 200)
    random = np.random.default_rng(0)
    # The rows overlap: a copy of them all would take 40 GB.
    features = np.lib.stride_tricks.sliding_window_view(random.normal(size=150_000), 50_001)
    language = Language(np.zeros((100_000, 0), dtype=int), (features[:, :2] > 0) * 1, features)
    assert score(language)["topsim_sample"] == {"rows": 200, "seed": 0}


@settings(max_examples=30)
@given(language=languages(), random=st.randoms(use_true_random=True))
def test_names_and_orders_do_not_matter_and_ranges_hold(language, random):
    inputs, messages = language
    before = scores_in(scored(inputs, messages))
    for column, value in before.items():
        low, high = metric_of(column).range
        assert value is None or low - 1e-9 <= value <= high + 1e-9

    rows, symbols = random.sample(range(len(inputs)), len(inputs)), random.sample(range(90), 4)
    values = np.array(random.sample(range(90), 6))
    said = Language.encode(inputs, messages).messages
    said = np.pad(
        np.where(said == PAD, PAD, np.take(symbols, said)), ((0, 0), (0, 2)), constant_values=PAD
    )
    renamed = Language(values[np.array(inputs)[:, ::-1]], said)
    same = [name for name in before if not name.startswith("ami_")]
    after = score(renamed, more=ALL)
    assert [after[name] for name in same] == pytest.approx(
        [before[name] for name in same], abs=1e-9
    )
    same.remove("harris_random_topsim")  # its cuts are drawn row by row
    after = score(renamed.take(np.array(rows)), more=ALL)
    assert [after[name] for name in same] == pytest.approx(
        [before[name] for name in same], abs=1e-9
    )


@settings(max_examples=20)
@given(language=languages())
def test_reversed_messages_and_doubled_rows(language):
    inputs, messages = language
    before = scored(inputs, messages)
    bags = ["bosdis", "context_independence", "concept_best_matching", "mean_length"]
    for after, same in (
        (
            scored(inputs, [said[::-1] for said in messages]),
            [*bags, "topsim", "ami", "conflict_count"],
        ),
        (scored(inputs * 2, messages * 2), [*bags, "posdis", "harris_cuts", "harris_segments"]),
    ):
        assert [after[m] for m in same] == pytest.approx([before[m] for m in same], abs=1e-9)


@given(language=languages())
def test_the_dictionary_has_each_values_best_symbol(language):
    language = Language.encode(*language)
    listed, table = dictionary(language, 99)
    entries = {(entry.attribute, entry.value): entry for entry in listed}
    assert not listed or table.diagonal().tolist() == [entry.npmi for entry in listed]
    messages = language.messages.tolist()
    forms = [[symbol in said for said in messages] for symbol in range(4)]
    forms += [
        [said[p] == s for said in messages] for s in range(4) for p in range(len(messages[0]))
    ]
    for attribute, column in enumerate(language.inputs.T):
        for value in set(column):
            best = max(0, *(naive.npmi((column == value).tolist(), form) for form in forms))
            entry = entries.get((attribute, value))
            assert (entry.npmi if entry else 0) == pytest.approx(best, abs=1e-9)
            if entry:
                at = slice(entry.position - 1, entry.position) if entry.position else slice(None)
                form = [entry.symbol in said[at] for said in messages]
                assert naive.npmi((column == value).tolist(), form) == pytest.approx(best)


def test_known_npmi():
    entries, table = dictionary(Language.encode("xxxxyyyyyy", "aabbcccccc"), 9)
    assert [entry.npmi for entry in entries] == pytest.approx([0.569, 1], abs=1e-3)
    assert table.nnz == 2


def test_a_populations_scores_are_means_over_its_senders():
    own, shared = (Language.encode(*LANGUAGES[name]) for name in ("Own", "Shared"))
    silent = Language.encode(FIVE, [""] * 25)
    ours = score_senders([silent, own, shared], more=ALL)
    assert (ours["bosdis"], ours["mean_length"]) == pytest.approx((0.5, 4 / 3))
    assert "bosdis" not in ours["undefined"] and "abbreviation_p" in ours["undefined"]


def test_fewer_conflicts_than_chance_is_the_significant_side():
    baseline = chance(Language.encode(GRID, GRID), 19, more=["conflict_count"])["conflict_count"]
    assert baseline["p"] == 0.05 and baseline["mean"] > 20


def test_choosing_metrics():
    assert expand(None) == expand("topsim") == ()
    assert expand("Length, ami") == expand(["ami", *LENGTH]) == ("ami", *LENGTH)
    with pytest.raises(lewis_hydra.UserError, match=r"metrics\.more.*'amy'.*ami\?"):
        expand(["amy"])
    with pytest.raises(lewis_hydra.UserError, match="takes a list"):
        expand(True)


def test_the_table_needs_no_numpy():
    code = "import sys, lewis_hydra.metrics.registry; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("seed", range(5))
def test_tre_is_the_residual_of_least_squares(seed):
    random = np.random.default_rng(seed)
    inputs = random.integers([3, 5, 2], size=(40, 3)).tolist()
    messages = [random.integers(4, size=random.integers(4)).tolist() for _ in inputs]
    x = np.array([[row[i] == v for i in range(3) for v in range(5)] for row in inputs], float)
    y = np.array(
        [[m[i : i + 1] == [s] for i in range(3) for s in range(4)] for m in messages], float
    )
    expected = ((x @ np.linalg.lstsq(x, y)[0] - y) ** 2).sum(axis=1).mean()
    tre = score(Language.encode(inputs, messages), more=["tre"])["tre"]
    assert tre == pytest.approx(expected, abs=1e-7)


def test_tre_of_a_positional_and_of_a_rotated_language():
    grid = [(a, b) for a in range(31) for b in range(31)]
    rotated = [((a + b) % 31, (a - b) % 31) for a, b in grid]
    positional, entangled = (score(Language.encode(grid, m), more=["tre"]) for m in (grid, rotated))
    # No attribute says anything about a rotated symbol, so the best fit is the mean.
    assert positional["tre"] == 0 and entangled["tre"] == pytest.approx(2 * (1 - 1 / 31))
