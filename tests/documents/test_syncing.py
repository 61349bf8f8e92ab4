"""What a sync does beside revocations, erasures, retention, readers and its own death."""

import threading
from itertools import count

import pytest

import rescind
from rescind_schema.api import commands
from rescind_streams.documents import syncing
from tests.contract.test_documents import FEE, HELPDESK, RETURNS, edited, kb, served  # noqa: F401

# ruff: noqa: F811

RENAMED = {name.replace("returns", "refunds"): text for name, text in HELPDESK.items()}
DISGUISES = {
    "as it was": HELPDESK,
    "its neighbour edited": edited("is free", "is cheap"),
    "under another heading": edited("## Fees", "## Costs"),
    "wrapped anew": edited("USD, which", "USD,\nwhich"),
    "with metadata": HELPDESK | {"returns.md": {"text": RETURNS, "metadata": {"lang": "en"}}},
    "renamed": RENAMED,
}


@pytest.mark.parametrize("verb", ["revoke", "erase"])
@pytest.mark.parametrize("disguise", DISGUISES)
def test_what_was_taken_back_stays_so(kb, verb, disguise):
    getattr(kb, verb)(served(kb)[FEE])
    for _ in range(2):
        head = kb.audit().head
        assert len(kb.sync("helpdesk", DISGUISES[disguise]).withheld) == 1
        assert len(served(kb)) == 4 and not kb.agent("bot").recall("USD")
    assert kb.audit().head == head
    assert kb.sync("helpdesk", edited("50 USD", "5 USD")).withheld == []
    assert len(kb.agent("bot").recall("USD")) == 1


def test_text_that_left_while_revoked_returns_only_with_an_undoing_and_a_sync(kb):
    repair = kb.revoke(served(kb)[FEE])
    kb.sync("helpdesk", edited(FEE, ""))
    kb.sync("helpdesk", edited("## Fees", "## Costs"))
    assert FEE not in served(kb)
    kb.undo(repair)
    assert FEE not in served(kb)
    kb.sync("helpdesk", edited("## Fees", "## Costs"))
    assert served(kb)[FEE].metadata["heading"] == "Costs"


def test_a_revoked_short_answer_does_not_silence_other_questions(space):
    faq = "# Can I return food?\n\nYes.\n"
    space.sync("faq", {"faq.md": faq})
    space.revoke(document="faq.md")
    space.sync("faq", {"faq.md": f"{faq}\n# Can I return shoes?\n\nYes.\n"})
    assert [r.metadata["heading"] for r in space.agent("bot").records()] == ["Can I return shoes?"]


def test_revoking_new_wording_does_not_bring_back_the_old(kb):
    kb.sync("helpdesk", edited("50 USD", "5 USD"))
    assert kb.revoke(kb.agent("bot").recall("USD")).restored == []
    assert kb.agent("bot").recall("USD") == []


def test_a_correction_stands_until_the_source_changes_the_passage(kb):
    kb.correct(served(kb)[FEE], "A return costs 5 USD.")
    kb.sync("helpdesk", edited("30 days", "60 days"))
    assert [r.text for r in kb.agent("bot").recall("USD")] == ["A return costs 5 USD."]
    kb.sync("helpdesk", edited("50 USD", "7 USD"))
    (only,) = kb.agent("bot").recall("USD")
    assert "7 USD" in only.text


def test_a_memory_that_cites_old_wording_goes_out_of_date_with_it(kb):
    cited = kb.agent("bot").remember("Returns are dear", parents=[served(kb)[FEE]])
    kb.sync("helpdesk", edited("50 USD", "5 USD"))
    assert kb.get(cited).reason == "stale"


def test_passages_follow_their_sources_trust(kb):
    kb.trust("helpdesk", 0.3)
    assert kb.sync("helpdesk", HELPDESK).changed == list(HELPDESK)
    assert {record.authority for record in served(kb).values()} == {0.3}


def test_retention_spares_current_passages_and_ages_old_ones_from_their_replacement(kb, let_pass):
    kb.policy(retention_seconds=100)
    let_pass(200)
    (old,) = kb.sync("helpdesk", edited("50 USD", "5 USD")).replaced
    assert not kb.get(old).erased
    let_pass(200)
    assert len(served(kb)) == 5 and kb.get(old).erased


def test_two_sources_may_have_documents_of_one_name(kb):
    kb.sync("wiki", {"returns.md": "Ask Dana."})
    with pytest.raises(rescind.Invalid):
        kb.revoke(document="returns.md")
    kb.revoke(document="returns.md", source="wiki")
    assert len(served(kb)) == 5


@pytest.mark.parametrize(
    "text", ["a\0b", "<div>" * 2000, "word. " * 2_000_000, "<p>A." * 10_001], ids=len
)
def test_a_document_that_cannot_be_read_is_named_and_its_passages_stay(kb, text):
    before = served(kb)
    synced = kb.sync("helpdesk", HELPDESK | {"shipping.html": text})
    assert list(synced.unreadable) == ["shipping.html"] and served(kb) == before


def pages(edition):
    text = "".join(f"Edition {edition} says thing {n}.\n\n" for n in range(5))
    return {f"{page}.md": text for page in range(6)}


def editions(space):
    found = {}
    for record in space.agent("bot").recall("edition", limit=100):
        found.setdefault(record.subject, []).append(record.text.split()[1])
    return found


def test_a_killed_sync_leaves_whole_versions_and_is_run_again(space, monkeypatch):
    space.sync("s", pages(0))
    monkeypatch.setattr(syncing, "_PASSAGES_AN_ENTRY", 10)
    store, calls = syncing.Shelf.store, count()

    def dying(shelf, edition):
        version = store(shelf, edition)
        if next(calls) == 3:
            raise KeyboardInterrupt
        return version

    monkeypatch.setattr(syncing.Shelf, "store", dying)
    with pytest.raises(KeyboardInterrupt):
        space.sync("s", pages(1))
    assert sorted(editions(space).values()) == [["0"] * 5] * 4 + [["1"] * 5] * 2
    assert len(space.sync("s", pages(1)).changed) == 4
    assert list(editions(space).values()) == [["1"] * 5] * 6 and space.audit().ok


def test_readers_never_see_a_mix_or_a_gap(space, monkeypatch):
    monkeypatch.setattr(syncing, "_PASSAGES_AN_ENTRY", 1)
    space.sync("s", pages(0))
    writer = threading.Thread(target=lambda: [space.sync("s", pages(n)) for n in range(1, 8)])
    writer.start()
    while writer.is_alive():
        found = editions(space)
        assert len(found) == 6 and all(each == each[:1] * 5 for each in found.values())
    assert list(editions(space).values()) == [["7"] * 5] * 6


def test_a_request_that_is_sent_again_gets_its_first_report(kb):
    def send():
        documents = edited("50 USD", "5 USD")
        return kb._channel.send(commands.Sync, source="helpdesk", documents=documents, key="night")

    first = send()
    assert first.changed == ["returns.md"] and send() == first
