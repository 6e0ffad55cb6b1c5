"""Meanings with several rows, attributes that never vary, and the metrics of whole messages."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lewis_hydra.metrics.language import Language, padded
from lewis_hydra.metrics.registry import scores_in
from lewis_hydra.metrics.scores import chance, score
from tests.metrics.test_metrics import ALL, GRID, languages, scored
from tests.support import naive

WHOLE = ("nmi", "effectiveness", "consistency")


@settings(max_examples=50)
@given(languages())
def test_the_metrics_of_whole_messages_equal_their_definitions(language):
    meanings, messages = (list(map(tuple, rows)) for rows in language)
    ours = scored(meanings, messages, WHOLE)
    if len(set(meanings)) == 1:
        assert [ours[name] for name in WHOLE] == [None] * 3
        return
    unsaid = naive.conditional_entropy(meanings, messages) / naive.entropy(meanings)
    assert ours["effectiveness"] == pytest.approx(1 - unsaid, abs=1e-9)
    mean_entropy = (naive.entropy(meanings) + naive.entropy(messages)) / 2
    shared = naive.mutual_information(meanings, messages)
    assert ours["nmi"] == pytest.approx(shared / mean_entropy, abs=1e-9)
    if len(set(messages)) == 1:
        assert ours["consistency"] is None
    else:
        free = naive.conditional_entropy(messages, meanings) / naive.entropy(messages)
        assert ours["consistency"] == pytest.approx(1 - free, abs=1e-9)


def test_synonyms_lower_consistency_and_homonyms_effectiveness():
    synonyms = scored("aabb", "wxyz", WHOLE)
    assert [synonyms[name] for name in WHOLE] == pytest.approx([2 / 3, 1, 0.5])
    homonyms = scored("abcd", "xxyy", WHOLE)
    assert [homonyms[name] for name in WHOLE] == pytest.approx([2 / 3, 0.5, 1])


@settings(max_examples=50)
@given(languages(), st.sampled_from(["hamming", "cosine", "euclidean"]))
def test_mantel_equals_its_definition(language, between):
    inputs, messages = language
    both = replace(Language.encode(inputs, messages), features=np.array(inputs))
    ours = score(both, usual=["mantel"], input_distance=between)["mantel"]
    assert ours == pytest.approx(naive.mantel(inputs, messages, between), abs=1e-6)


@settings(max_examples=20)
@given(languages())
def test_a_constant_attribute_changes_no_metric(language):
    inputs, messages = language
    before = scores_in(scored(inputs, messages))
    after = scores_in(scored([(*meaning, "same") for meaning in inputs], messages))
    assert after.pop(f"ami_a{len(inputs[0]) + 1}", None) is None
    assert after == pytest.approx(before, abs=1e-9)


def test_an_id_beside_a_constant_is_not_disentangled():
    messages = np.random.default_rng(0).integers(5, size=(12, 3))
    ours = scored([(item, "c1") for item in range(12)], messages)
    assert ours["posdis"] is ours["bosdis"] is None
    assert ours["undefined"]["posdis"] == "fewer than two attributes vary"


@settings(max_examples=20)
@given(languages())
def test_saying_everything_twice_changes_only_what_counts_rows_or_pairs(language):
    inputs, messages = language
    once = scored(inputs, messages)
    twice = scored(inputs * 2, messages * 2)
    grows = ("conflict_count", "ami", "mantel", "harris_topsim", "harris_random_topsim")
    same = ["posdis", "bosdis", *(name for name in ALL if name not in grows)]
    assert [twice[name] for name in same] == pytest.approx([once[name] for name in same], abs=1e-7)


@settings(max_examples=20)
@given(languages(), st.sampled_from(["edit", "normalized"]))
def test_rounds_in_which_the_context_is_ignored_score_as_their_inputs_do(language, distance):
    once = Language.encode(*language)
    round_of = np.random.default_rng(0).permutation(np.arange(len(once)).repeat(3))
    rounds = replace(once.take(round_of), round_of=round_of)
    names = ["topsim", "mantel", "harris_topsim"]
    expected = score(once, usual=names, message_distance=distance)
    ours = score(rounds, usual=names, message_distance=distance)
    assert scores_in(ours) == pytest.approx(scores_in(expected), abs=1e-7)
    assert ours["undefined"] == expected["undefined"]


def test_rounds_without_structure_have_a_baseline_of_zero():
    meanings = np.array([(a, b) for a in range(3) for b in range(4)])
    messages = np.random.default_rng(0).integers(6, size=(12, 3))
    round_of = np.arange(12).repeat(20)  # more rows than one block
    rounds = Language(meanings[round_of], messages[round_of], round_of=round_of)
    assert chance(rounds, 200)["topsim"]["mean"] == pytest.approx(0, abs=0.03)


def test_a_consistent_language_without_structure_is_at_chance():
    """Repeated rows raise topsim, so its baseline must rise with it."""
    random = np.random.default_rng(0)
    meanings = np.array([(a, b) for a in range(3) for b in range(4)])
    significant = []
    for _ in range(40):
        rows = random.permutation(np.arange(12).repeat(4))
        language = Language(meanings[rows], random.integers(6, size=(12, 3))[rows])
        found = chance(language, 19, more=["nmi"])
        significant.append([found[name]["p"] <= 0.05 for name in ("topsim", "posdis", "nmi")])
    topsim, posdis, nmi = np.sum(significant, axis=0)
    assert topsim <= 6 and posdis <= 6  # 2 are expected, and more than 6 has a chance of 0.003
    assert nmi == 40  # the messages do tell the meanings apart
    assert chance(Language.encode(GRID * 3, GRID * 3), 19)["topsim"]["p"] == 0.05


@pytest.mark.parametrize("weighted", [False, True])
def test_abbreviation_is_about_meanings_and_not_about_their_synonyms(weighted):
    def p_value(meanings, lengths):
        weights = np.full(len(lengths), 0.5) if weighted else None
        messages = padded([0] * sum(lengths), np.array(lengths))
        language = Language(np.array(meanings)[:, None], messages, weights=weights)
        return score(language, usual=["abbreviation_p"])["abbreviation_p"]

    assert p_value([0, 0, 0, 1, 1, 1], [1, 1, 3, 2, 2, 4]) is None  # equally frequent
    expected = naive.abbreviation_p([2, 3, 1], [3, 2, 1])
    assert p_value([0, 0, 0, 1, 1, 2], [1, 1, 4, 2, 4, 1]) == pytest.approx(expected)
