import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctronline.errors import InputError
from ctronline.intent import features
from ctronline.intent.log import Counts
from ctronline.intent.terms import MAX_QUERY_CHARACTERS, keys_of, segmented, term_lines
from ctronline.intent.tuning import Prior, fit_weights


@pytest.mark.parametrize(
    ("query", "terms"),
    [
        ("  Red  SHOES, size_9! ", ["red", "shoes", "size", "9"]),
        ("\uff29\uff30hone\u3000\uff11\uff15", ["iphone", "15"]),
        ("Straße cafe\u0301", ["strasse", "café"]),
        ("हिन्दी समाचार", ["हिन्दी", "समाचार"]),
        ("two\nlines\r\x00\ud800", ["two", "lines"]),
        ("苹果手机价格iphone15 케이스", ["苹果", "手机", "价格", "iphone15", "케이스"]),
        ("???", []),
    ],
)
def test_terms(query, terms):
    assert segmented(term_lines([query])).split() == terms


@given(st.lists(st.text() | st.text("a _\n\u0301中文")))
def test_a_query_does_not_depend_on_its_neighbours(queries):
    lines = term_lines(queries)
    assert keys_of(lines) == [term_lines([query])[:-1] for query in queries]
    assert [key.split() for key in keys_of(segmented(lines))] == [segmented(key).split() for key in keys_of(lines)]
    assert all(key == " ".join(key.split()) for key in keys_of(lines))


def test_a_long_query_is_refused():
    assert len(term_lines(["a" * MAX_QUERY_CHARACTERS])) == MAX_QUERY_CHARACTERS + 1
    with pytest.raises(InputError, match="longer than 2,048"):
        term_lines(["a", "a" * (MAX_QUERY_CHARACTERS + 1)])


def learned_slots(query):
    """How many slots of each kind one query moves."""
    text, one = features.as_text(term_lines([query])), np.ones(1)
    weights = fit_weights(text, Counts(one, one), Prior((1.0,) * 4, 1.0), 0.0)
    return [np.count_nonzero(weights[features.slots_of(kind), 0]) for kind in features.KINDS]


@pytest.mark.parametrize(
    ("query", "pieces_pairs_terms_lengths"),
    [("ab", [3, 0, 1, 2]), ("ab ab ab", [3, 1, 1, 2]), ("手机", [5, 1, 2, 2]), ("a手", [6, 1, 2, 2]), ("", [0] * 4)],
)
def test_features(query, pieces_pairs_terms_lengths):
    assert learned_slots(query) == pieces_pairs_terms_lengths
