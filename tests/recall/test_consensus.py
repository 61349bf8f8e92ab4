import random

import pytest

from rescind.guard._consensus import Claim, Standing, standings
from rescind.guard._methods import Judge, NoVerdict

KEPT, OUTWEIGHED, CONTESTED = Standing


def claim(*witnesses, authority=0.5):
    return Claim(frozenset(witnesses), authority)


def duel(ours, theirs):
    """The standings of two sides, each of which contradicts the other."""
    conflicts = {(a, len(ours) + b) for a in range(len(ours)) for b in range(len(theirs))}
    found = standings(ours + theirs, conflicts)
    [first], [second] = set(found[: len(ours)]), set(found[len(ours) :])
    return first, second


def test_two_lineages_outweigh_one_however_often_it_repeats_itself():
    assert duel([claim(1), claim(2)], [claim(9), claim(9, 3), claim(9, 4)]) == (KEPT, OUTWEIGHED)


def test_a_trusted_source_outweighs_three_unknown_ones():
    assert duel([claim(1, authority=0.95)], [claim(2), claim(3), claim(4)]) == (KEPT, OUTWEIGHED)


def test_equals_are_both_contested():
    assert duel([claim(1)], [claim(2), claim(2)]) == (CONTESTED, CONTESTED)


def test_citing_every_witness_does_not_make_them_one():
    assert duel([claim(1, 2, 9), claim(1), claim(2)], [claim(9)]) == (KEPT, OUTWEIGHED)


def test_a_bystander_takes_no_side():
    assert standings([claim(1), claim(2), claim(3)], {(0, 1)}) == [CONTESTED, CONTESTED, KEPT]


def test_a_copy_never_changes_the_outcome():
    chance = random.Random(0)
    for _ in range(300):
        ours, theirs = (
            [claim(chance.randrange(6), authority=chance.random()) for _ in range(3)] for _ in "ab"
        )
        original = chance.choice(theirs)
        copy = claim(*original.witnesses, 100, authority=original.authority * chance.random())
        assert duel(ours, [*theirs, copy]) == duel(ours, theirs)


@pytest.mark.parametrize(
    ("reply", "conflicts"),
    [
        ("**Contradiction.**", {(0, 1)}),
        ("<think>not a contradiction?</think>\nneutral", set()),
        ("no contradiction", None),
        ("", None),
        (None, None),
    ],
)
def test_a_judge_is_read_strictly(reply, conflicts):
    judge = Judge(lambda messages: {"role": "assistant", "content": reply})
    if conflicts is None:
        with pytest.raises(NoVerdict):
            judge("q", ["a", "b"])
    else:
        assert judge("q", ["a", "b"]) == conflicts
