"""Revoking by filter, healing, correcting, undoing and approving from the command."""

import re
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

import rescind
from rescind_services.cli import erase, heal
from rescind_services.replay.backend import CannotGenerate, Reply
from tests.chats import model, user
from tests.contents import undated


def served(space):
    return {record.id for record in space.agent("reader").records()}


@pytest.fixture
def story(space):
    agent = space.agent("clerk")
    note = agent.remember("Ann's door code is 4821")
    chat = agent.session("chat")
    chat.add(user("I have moved to Oslo with my cat."))
    chat.get(note)
    chat.add(model("Noted."))
    innocent, retold = map(chat.remember, ["Has moved to Oslo with a cat", "Enter with 4821"])
    return SimpleNamespace(**locals())


class Scripted:
    """A worker's back end that always says the same, or else always fails."""

    name, mode, batch = "scripted", "hosted", 1

    def __init__(self, words):
        self.words = words

    def generate(self, request):
        if not self.words:
            raise CannotGenerate("the model is away")
        return Reply(model(self.words))

    def resident(self):
        return []

    def retain(self, session, messages, tools=()):
        return "not held"

    def close(self):
        pass


def test_a_revocation_says_how_to_heal_it_and_that_works(cli, space, story):
    space.policy(heal="off")
    assert "Only exposed: 2 records" in cli("revoke", story.note.id, "--dry-run")
    (repair,) = re.findall(r"`rescind heal (\S+)`", cli("revoke", story.note.id))

    assert "Dry run" in cli("heal", repair, "--dry-run")
    assert cli("heal", "--clear", "exact", "--json")["cleared"] == []
    assert served(space) == set()
    printed = cli("heal", repair)
    assert served(space) == {story.innocent.id}
    assert re.search(rf"{story.retold.id} +belief +echo", printed)
    assert "need a rebuild (1)\nchat" in printed
    assert "Nothing to give back" in cli("heal")
    assert "need --rebuild" in cli("heal", "--model", "any", code=2)
    cli("heal", story.note.id, code=3)


def test_a_revocation_tells_use_from_doubt(cli, space, story):
    guess = story.chat.remember("Probably enjoys winter sports")
    printed = cli("revoke", story.note.id)
    assert "Spared 1 record" in printed
    assert re.search(rf"Quarantined \(1\).*{story.retold.id}.*In doubt.*{guess.id}", printed, re.S)
    (repair,) = re.findall(r"`rescind release (\S+)`", printed)
    cli("release", repair, "--by", "dana")
    assert served(space) == {story.innocent.id, guess.id}


def test_heal_with_a_model_rebuilds_what_it_cannot_clear(cli, space, story, monkeypatch):
    hours = story.agent.remember("Open daily")
    digest = story.agent.remember("Daily; 4821", kind="summary", parents=[story.note, hours])
    elsewhere = story.agent.session("elsewhere")
    elsewhere.get(story.note)
    space.policy(heal="off")
    space.revoke(story.note)

    monkeypatch.setattr(heal, "open_backend", lambda *_: Scripted(None))
    assert cli("heal", "--rebuild", "--dry-run", "--json")["dry_run"]
    assert cli("heal", "--rebuild", "--json", code=1)["cleared"] == [story.innocent.id]
    assert story.chat.tainted

    monkeypatch.setattr(heal, "open_backend", lambda *_: Scripted("Daily"))
    healing = cli("heal", "--rebuild", "--json")
    assert (healing["sessions"], healing["tainted_sessions"]) == (["chat"], ["elsewhere"])
    assert [space.get(each).replaces for each in healing["rebuilt"]] == [digest.id]
    assert healing["reasons"] == {story.retold.id: "echo"}
    assert story.chat.messages()[-1] == model("Daily")


def test_an_erasure_says_how_to_settle_what_is_in_doubt(cli, space, story):
    guess = story.chat.remember("Probably enjoys winter sports")
    preview = cli("erase", story.note.id, "--dry-run")
    assert "Would spare 1 record" in preview and "Would be withheld, in doubt (1)" in preview
    (receipt,) = re.findall(r"--in-doubt (\S+)`", cli("erase", story.note.id, "--yes"))
    assert space.get(guess).text == guess.text
    assert cli("erase", "--in-doubt", receipt, "--yes", "--json")["erased"] == [guess.id]
    assert served(space) == {story.innocent.id} and space.get(story.retold).erased


def test_an_erasure_heals_and_rebuilds_at_once(cli, space, story, monkeypatch):
    monkeypatch.setattr(erase, "open_backend", lambda *_: Scripted("Welcome"))
    cli("erase", story.note.id, "--heal", "supported", "--rebuild", "--yes")
    assert served(space) == {story.innocent.id}
    assert story.chat.messages()[-1] == model("Welcome")
    assert "4821" not in undated(space.records())


def test_undo_takes_the_id_that_revoke_printed(cli, space, story):
    before = served(space)
    (repair,) = re.findall(r"Repair: (\S+)", cli("revoke", story.note.id))
    cli("undo", repair, "--dry-run")
    assert served(space) == {story.innocent.id}
    assert "clean again (1)\nchat" in cli("undo", repair, "--by", "dana")
    assert served(space) == before


def test_correct_puts_the_right_value_in_the_slot(cli, space):
    wrong = space.agent("clerk").remember("It is 40", subject="pass", attribute="price", value=40)
    assert "as JSON" in cli("correct", wrong.id, "It is 65", "--value", "sixty", code=2)
    cli("correct", wrong.id, "It is 65", "--value", "65", "--dry-run")
    assert space.belief("pass", "price").value == 40
    assert "Corrected to (1)" in cli("correct", wrong.id, "It is 65", "--value", "65")
    assert space.belief("pass", "price").value == 65


def test_revoke_takes_filters(cli, space, story):
    space.tool("price", effect="read")
    other = space.agent("other")
    other.act("price", run=lambda: "early")
    start = datetime.now(UTC).isoformat()
    during = other.act("price", run=lambda: "during")
    end = datetime.now(UTC).isoformat()
    other.act("price", run=lambda: "late")
    rumour = other.remember("A rumour", source="forum")

    def revoked(*filters):
        return cli("revoke", *filters, "--dry-run", "--json")["revoked"]

    assert revoked("--tool", "price", "--since", start, "--until", end) == [during.id]
    assert revoked("--source", "forum") == [rumour.id]
    assert story.note.id in set(revoked("--agent", "clerk")) - set(revoked("--session", "chat"))
    assert "nothing matches" in cli("revoke", "--agent", "nobody")
    for time in ("2026-03-01T14:00", "yesterday"):
        assert "with its zone" in cli("revoke", "--since", time, code=2)
    cli("revoke", code=2)


def test_confirm_refuses_a_memory_that_has_moved_on(cli, space, story):
    space.policy(heal="off")
    space.revoke(story.note)
    space.revoke(story.retold)
    cli("confirm", story.retold.id, "--expect", "quarantined", code=2)
    assert "Confirmed" in cli("confirm", story.innocent.id, "--expect", "quarantined")


@pytest.fixture
def pay(space):
    space.tool("pay", grounded=["order", "card"], approve_when={"usd": {"$gt": 500}})
    chat = space.agent("clerk").session("chat")
    chat.add(user("Please pay order 17."))
    return lambda usd, **more: chat.act(
        "pay", {"order": 17, **more, "card": "card_6666", "usd": usd}, run=lambda **_: "paid"
    )


def request_for(attempt):
    with pytest.raises(rescind.Blocked) as raised:
        attempt()
    return raised.value.request


def test_a_request_is_shown_whole_and_decided(cli, space, pay):
    memo = "\x1b[2J\u202e" + "long " * 100
    first, second = request_for(lambda: pay(900, memo=memo)), request_for(lambda: pay(901))
    printed = cli("pending", "--check", code=1)
    assert '"card": "card_6666", "usd": 900}' in printed
    assert not set(printed) & set("\x1b\u202e")
    for shown in (printed, cli("show", first)):
        assert re.search(r"order +\S+ +turn:user .* Please pay order 17", shown)
        assert re.search(r"card +NONE", shown)

    cli("approve", first, code=2)
    assert "Approved" in cli("approve", first, "--by", "dana")
    assert pay(900, memo=memo).decided_by == "dana"
    assert "Denied" in cli("deny", second, "--by", "eli", "--note", "Offer a voucher.")
    with pytest.raises(rescind.Blocked, match="Offer a voucher"):
        pay(901)


def test_objections_counts_what_shadow_mode_let_through(cli, space, pay):
    assert "No call" in cli("objections", "--check")
    space.policy(gate="shadow")
    action = pay(1)
    assert re.search(rf"pay +ungrounded +1 +{action.id}", cli("objections", "--check", code=1))
    assert cli("objections", "--since", datetime.now(UTC).isoformat(), "--json") == []
