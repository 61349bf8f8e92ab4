"""Stored postings give the same matches whether they are unpacked by the term or all at once."""

from array import array

from rescind_streams.search.keywords import Keywords

TEXTS = [f"order {number} of batch {number % 7}" for number in range(300)]


def indexed(texts):
    index = Keywords(array("i"))
    for text in texts:
        index.append(text, None)
    return index


def test_an_index_that_is_asked_much_unpacks_itself_and_answers_the_same():
    plain, stored = indexed(TEXTS), Keywords(array("i"))
    for start in range(0, len(TEXTS), 100):
        segment = indexed(TEXTS[start : start + 100])
        stored.extend(list(segment.lengths), segment.packed())
    assert stored.postings_of("order") == plain.postings_of("order")
    assert len(stored._packed) == 3
    for term in map(str, range(0, 300, 3)):
        assert stored.postings_of(term) == plain.postings_of(term)
    assert stored._packed == []
