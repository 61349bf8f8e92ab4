"""When a model overrules the check, and when it does not."""

import pytest

from rescind._handles.judging import verdicts_of
from rescind_schema.api.healing import Case
from rescind_schema.stored.vocabulary import Hold
from rescind_streams.similarity import _verdict

numpy = pytest.importorskip("numpy")


def case(hold, clean, tainted):
    return Case(id="1", text="memory", clean=clean, tainted=tainted, hold=hold, needs_support=True)


class Literal:
    def entails(self, pairs):
        return [float(premise == "says it") for premise, _ in pairs]


@pytest.mark.parametrize(
    ("hold", "clean", "tainted", "cleared"),
    [
        (None, ["other"], ["other"], True),
        (None, ["other"], ["other", "says it"], False),
        (None, ["other", "other", "says it"], ["says it"], True),
        (Hold.UNSUPPORTED, ["other"], ["other"], False),
        (Hold.UNSUPPORTED, [], ["other"], False),
        (Hold.UNSUPPORTED, ["other", "says it"], ["says it"], True),
        (Hold.RELATED, ["says it"], ["other"], True),
        (Hold.RELATED, ["says it"], ["other", "other", "says it"], False),
    ],
)
def test_an_entailment_model(hold, clean, tainted, cleared):
    assert verdicts_of(Literal(), [case(hold, clean, tainted)]) == {"1": cleared}


@pytest.mark.parametrize(
    ("hold", "clean", "tainted", "cleared"),
    [
        (None, 0.55, 0.7, True),  # Both are merely about the same person.
        (None, 0.7, 0.85, False),
        (None, 0.85, 0.9, True),
        (Hold.UNSUPPORTED, 0.85, 0.68, False),  # A paraphrase is often near to a clean turn too.
        (Hold.UNSUPPORTED, 0.85, 0.4, True),
        (Hold.RELATED, 0.85, 0.4, False),
    ],
)
def test_an_embedder(hold, clean, tainted, cleared):
    cosines = {"memory": 1.0, "clean": clean, "tainted": tainted}
    vectors = {text: numpy.array([c, (1 - c * c) ** 0.5]) for text, c in cosines.items()}
    assert _verdict(vectors, case(hold, ["clean"], ["tainted"])) is cleared
