"""Includes beside other processes, rights, models, retention, archives and a missing source."""

import shutil

import pytest
from click.testing import CliRunner

import rescind
from rescind_schema.stored.contents import Body
from rescind_services.cli import main
from rescind_streams.embedded import Folder
from rescind_streams.includes.commands import Ties
from rescind_streams.rules import links
from rescind_streams.service import Service
from tests.contract.test_documents import FEE, HELPDESK, edited
from tests.contract.test_includes import conversation, fee_in, kb, shop, texts  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def elsewhere(address, kb, monkeypatch):
    """The source in another process, which dies as soon as its own log is written."""
    monkeypatch.setattr(Ties, "_visit", lambda *_: {})
    with rescind.open(**address) as ledger:
        yield ledger.space(kb.name)


def cli(*arguments, code=0):
    env = {"RESCIND_ARCHIVE_KEY": "5e" * 32}
    result = CliRunner().invoke(main, [*map(str, arguments)], env=env, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@pytest.mark.parametrize("others", [0, 40], ids=["few links", "many links"])
def test_a_space_follows_before_it_answers_though_nobody_told_it(elsewhere, shop, others):
    elsewhere.sync("more", {f"{n}.md": f"Filler number {n}." for n in range(others)})
    shop.agent("bot").session("reader").recall("filler", limit=40)
    chat, charge, told, liking = conversation(shop)
    for _ in range(2):
        repair = elsewhere.revoke(fee_in(elsewhere))
        with pytest.raises(rescind.Blocked):
            chat.act("charge", {"usd": 7}, run=lambda usd: "done")
        assert [each.id for each in shop.pending().irreversible] == [charge.id]
        elsewhere.undo(repair)
        assert shop.agent("bot").get(told) == told
    head = shop.audit().head
    elsewhere.undo(elsewhere.revoke(fee_in(elsewhere)))
    assert FEE in texts(shop) and shop.audit().head == head

    elsewhere.erase(fee_in(elsewhere))
    assert texts(shop, "USD email") == {liking.text}


def test_an_idle_space_announces_the_revocation(ledger, kb, shop):
    _, charge, _, _ = conversation(shop)
    kb.revoke(document="returns.md")
    (notice,) = ledger.subscribe("revocations", spaces=[shop.name], timeout=0)
    assert notice.irreversible == [charge.id]


def test_a_repair_that_outlasts_the_content_in_the_source_spares_no_copy(kb, shop, monkeypatch):
    kb.sync("codes", {"old": "The parcel code is Q17Z.", "new": "The parcel code is Q18Z."})
    chat = shop.agent("bot").session("chat")
    chat.recall("parcel code")
    copy = chat.remember("My parcel has code Q17Z")
    with monkeypatch.context() as dying:
        dying.setattr(Service, "finish_repairs", lambda service: None)
        dying.setattr(Service, "follow", lambda service: None)
        kb.erase(subject="old")
    assert shop.pending().quarantined[0].id == copy.id


def test_an_erasure_that_is_sent_again_or_refused_destroys_nothing_more(kb, shop):
    _, _, told, _ = conversation(shop)
    first = kb.erase(subject="hours.txt", key="once")
    assert kb.erase(subject="hours.txt", key="once").erased == first.erased
    with pytest.raises(rescind.Invalid):
        kb.erase(subject="returns.md", key="once")
    assert shop.get(told) == told


def test_included_records_share_a_balanced_recall_with_the_owners_own(kb, shop):
    chat = shop.agent("bot").session("chat", owner="ann")
    own = chat.remember("Has a dog")
    found = chat.recall("return costs USD", mix="balanced", limit=2)
    assert [record.id for record in found] == [own.id, fee_in(kb).id]


def test_a_space_may_revoke_an_included_record_for_itself(kb, shop):
    repair = shop.revoke(fee := fee_in(shop))
    assert FEE not in texts(shop) and FEE in texts(kb)
    kb.sync("helpdesk", edited("50 USD", "5 USD"))
    assert len(shop.agent("bot").recall("USD")) == 1
    shop.undo(repair)
    assert shop.agent("bot").get_many([fee]) == []
    for amend in (shop.confirm, shop.suspend, lambda record: shop.correct(record, "Free")):
        with pytest.raises(rescind.Invalid):
            amend(fee)


def test_what_a_healing_gives_back_in_the_source_comes_back_here(kb, shop):
    kb.policy(heal="off")
    kb.sync("more", {f"{n}.md": f"Filler number {n}." for n in range(40)})
    shop.agent("bot").session("reader").recall("filler", limit=40)
    chat = kb.agent("writer").session("notes")
    chat.add({"role": "user", "content": "Gift wrapping is available."})
    chat.recall("USD")
    note = chat.remember("Gift wrapping is available")
    reader = shop.agent("bot").session("chat")
    assert {r.id for r in reader.recall("gift wrapping USD")} == {note.id, fee_in(kb).id}
    repair = kb.revoke(fee_in(kb))
    assert texts(shop, "gift wrapping USD") == set()
    kb.heal(repair)
    assert texts(shop, "gift wrapping USD") == {note.text} and reader.tainted
    assert [r.id for r in shop.records(state="revoked")] == repair.revoked


def test_a_dispute_above_an_included_memory_stops_the_gate(kb, shop):
    slot = {"subject": "limit", "attribute": "usd"}
    for name in ("ann", "bob"):
        kb.trust(name, 0.95)
    limit = kb.agent("ann").remember("The limit is 90", value=90, **slot)
    rule = kb.agent("ann").remember("Refund anything small", parents=[limit])

    def refund(usd):
        return shop.agent("bot").act("refund", {"usd": usd}, basis=[rule], run=lambda usd: "done")

    refund(1)
    with pytest.raises(rescind.Rejected):
        kb.agent("bob").remember("The limit is 10", value=10, **slot)
    with pytest.raises(rescind.Blocked):
        refund(2)
    kb.confirm(limit)
    assert refund(3).outcome == "done"


def test_only_unowned_memories_can_be_reached_by_id(kb, shop):
    dana = kb.agent("dana")
    private = [
        dana.remember("Ann is late", owner="ann"),
        dana.observe("A page said so"),
        dana.session("talk").add({"role": "user", "content": "Hello"}),
    ]
    assert shop.get_many(private) == shop.agent("bot").get_many(private, owner="ann") == []


def test_retention_in_either_space_taints_nothing(kb, shop, let_pass):
    kb.trust("dana", 0.95)
    note = kb.agent("dana").remember("Vouchers last a year")
    kb.policy(retention_seconds=100)
    shop.policy(retention_by_kind={"belief": 1000, "passage": 100})
    let_pass(90)
    chat = shop.agent("bot").session("chat")
    chat.recall("vouchers USD")
    copy = chat.remember("Vouchers do not last for ever", parents=[note])
    let_pass(200)
    kb.pending()
    assert texts(shop, "vouchers USD") == {FEE, copy.text} and not chat.tainted
    assert chat.act("send", {"to": "ann"}, basis=[fee_in(kb)], run=lambda to: "done")
    kb.revoke(note)
    assert texts(shop, "vouchers") == set()


def test_without_its_source_a_space_serves_and_accepts_nothing_until_the_include_ends(address):
    with rescind.open(**address) as ledger:
        ledger.space("kb").sync("helpdesk", HELPDESK)
        ledger.space("shop").include("kb")
        fee = ledger.space("shop").agent("bot").session("chat").recall("USD")[0]
    for file in ledger._backend.path.glob("kb.*"):
        file.unlink()
    with rescind.open(**address) as ledger:
        shop = ledger.space("shop")
        bot = shop.agent("bot")
        for call in (lambda: bot.recall("USD"), lambda: bot.act("pay", {}, basis=[fee], run=str)):
            with pytest.raises(rescind.Unavailable):
                call()
        assert not shop.audit().ok
        shop.exclude("kb")
        assert bot.recall("USD") == [] and shop.audit().ok


def test_deleting_waits_for_the_includers_and_leaves_no_trace_of_one(ledger):
    ledger.space("kb").sync("helpdesk", HELPDESK)
    for name in ("one", "two"):
        ledger.space(name).include("kb")
        ledger.space(name).agent("bot").session("chat").recall("USD")
    ledger.delete_space("one")
    assert ledger.space("kb").includes().included_by == ["two"]
    ledger.space("two").exclude("kb")
    ledger.delete_space("kb")
    two = ledger.space("two")
    assert [record.text for record in two.records()] == [""] and two.audit().ok


def test_an_archive_holds_no_included_content_and_needs_its_source(address, kb, shop, tmp_path):
    old, new = ("--ledger", address["where"]), ("--ledger", tmp_path / "new")
    cli("export", tmp_path / "early", "--space", kb.name, *old)
    kb.sync("helpdesk", edited("30 days", "60 days"))
    _, _, told, _ = conversation(shop)
    shop.agent("bot").session("later").recall("60 days")
    for space in (kb, shop):
        cli("export", tmp_path / space.name, "--space", space.name, *old)
    cli("import", tmp_path / shop.name, *new, code=2)
    cli("import", tmp_path / "early", "--ledger", tmp_path / "early-ledger")
    cli("import", tmp_path / shop.name, "--ledger", tmp_path / "early-ledger", code=2)
    for space in (kb, shop):
        cli("import", tmp_path / space.name, *new)
    with rescind.open(tmp_path / "new") as moved:
        moved.space(kb.name).erase(fee_in(kb))
        assert moved.space(shop.name).get(told).erased


def test_a_restore_brings_both_back_and_repeats_a_later_erasure(address, kb, shop, tmp_path):
    _, _, told, liking = conversation(shop)
    cli("backup", tmp_path / "saved", "--ledger", address["where"])
    shutil.copytree(tmp_path / "saved", tmp_path / "older")
    kb.erase(fee_in(kb))
    cli("backup", tmp_path / "saved", "--ledger", address["where"])
    shutil.copy(tmp_path / "saved" / "erasures.jsonl", tmp_path / "older")
    cli("restore", tmp_path / "older", "--ledger", tmp_path / "new")
    with rescind.open(tmp_path / "new") as restored:
        there = restored.space(shop.name)
        assert there.get(told).erased and texts(there, "USD email") == {liking.text}
        assert texts(there, "weekday") and restored.space(kb.name).includes().included_by

    (tmp_path / "saved" / "spaces.json").write_text(f'["{shop.name}"]')
    cli("restore", tmp_path / "saved", "--ledger", tmp_path / "half", code=2)


def test_the_commands(address, kb):
    here = "--ledger", address["where"]
    cli("include", kb.name, "--space", "shop", *here)
    with rescind.open(**address) as ledger:
        _, charge, _, _ = conversation(ledger.space("shop"))
    repair = kb.revoke(document="returns.md")
    assert charge.id in cli("reached", repair.id, "--space", kb.name, *here)
    cli("exclude", kb.name, "--space", "shop", *here)
    cli("exclude", "other", "--space", "shop", *here, code=3)


def test_a_token_needs_both_spaces_and_sees_only_its_own(serve, tmp_path):
    served = serve(Folder(tmp_path / "served"))
    everything, only_shop, only_kb = (
        rescind.open(served.url, token=served.token(**rights))
        for rights in ({}, {"spaces": ["shop"]}, {"spaces": ["kb"]})
    )
    with everything, only_shop, only_kb:
        only_kb.space("kb").trust("helpdesk", 0.95)
        only_kb.space("kb").sync("helpdesk", HELPDESK)
        with pytest.raises(rescind.NotFound):
            only_shop.space("shop").include("kb")
        everything.space("shop").include("kb")
        chat, *_ = conversation(only_shop.space("shop"))
        repair = only_kb.space("kb").revoke(document="returns.md")
        assert chat.tainted and only_kb.space("kb").reached(repair) == {}
        assert only_kb.space("kb").includes().included_by == []
        assert list(everything.space("kb").reached(repair)) == ["shop"]


def by_letters(texts):
    return [[text.lower().count(letter) for letter in "aeioubcdlmnrst"] for text in texts]


@pytest.mark.parametrize(
    "models",
    [{}, {"embedder": by_letters}, {"reranker": lambda query, texts: map(len, texts)}],
    ids=["words", "meaning", "reranked"],
)
def test_the_ranking_is_that_of_one_space_with_everything(tmp_path, models):
    articles = {f"{n}": f"Return number {n} is sent by post." for n in range(12)}
    articles["z"] = "Zebra crossing repairs are sent by rail now."
    own = ["Our return voucher is blue today, all day.", "We sell a zebra lamp by mail order."]
    with rescind.open(tmp_path, **models) as ledger:
        kb, shop, whole = map(ledger.space, ("kb", "shop", "whole"))
        for space in (kb, whole):
            space.sync("helpdesk", articles)
        shop.include("kb")
        for space in (shop, whole):
            space.agent("bot").remember_many([{"text": text} for text in own])
        for query in ("return voucher", "zebra rail", "zebra lamp", "number 7 return"):
            one, other = (s.agent("bot").session(query).recall(query) for s in (shop, whole))
            assert one[0].text == other[0].text and len(one) == len(other)
        sizes = [ledger._backend.service(n).search.weight for n in ("shop", "kb")]
        assert sizes[0] < sizes[1] / 2 and shop.audit().ok


def test_the_audit_finds_a_link_that_holds_content(ledger, kb, monkeypatch):
    shop = ledger.space("careless")
    shop.include(kb.name)
    monkeypatch.setattr(links, "Body", lambda scope=None: Body(FEE, scope=scope))
    shop.agent("bot").session("chat").recall("USD")
    assert [violation.check for violation in shop.audit().violations] == ["provenance"]
