"""A session follows what the application makes of its history, and no edit launders anything."""

import random

import pytest

import rescind
from rescind._handles import revising
from rescind_schema.api import commands
from tests.chats import asks, call, model, result, user

SYSTEM = {"role": "system", "content": "Be brief."}


@pytest.fixture
def chat(space):
    space.tool("customer", effect="read")
    yield space.agent("clerk").session("chat")
    assert space.audit().ok


def shown_in_rebuild(chat):
    prompts = []
    chat.rebuild(lambda prompt: prompts.append(prompt) or model("Anew."))
    return repr(prompts)


def test_an_unchanged_history_writes_nothing_and_a_longer_one_only_adds(space, chat):
    history = [SYSTEM, user("Hello"), model("Noted."), user("Hello"), model("Noted.")]
    ids = [turn.id for turn in chat.add_many(history)]
    written = len(list(space.events()))
    assert chat.revise(history) == chat.revise(history) == ids
    assert len(list(space.events())) == written
    assert chat.revise([*history, user("Hello")])[:5] == ids
    assert chat.messages() == [*history, user("Hello")] and chat.info().rebuilt is None


def test_a_redaction_is_all_that_a_rebuild_shows(space, chat):
    asking = asks(call("customer"))
    secret = chat.add(user("My locker is 77."))
    chat.add(asking)
    chat.call(asking["tool_calls"][0], run=lambda: "Reach her at kim@shop.example")
    chat.revise([user("My locker is 77."), asking, result("Reach her at [email]")])
    chat.add_many([model("Found her."), user("Who is she?"), asking])
    chat.add_many([result("Kim"), model("Kim.")])
    chat.add_many([user("Thanks."), model("Welcome.")])
    space.revoke(chat.turns()[4])
    shown = shown_in_rebuild(chat)
    assert "kim@" not in shown + repr(chat.messages())
    assert chat.messages()[2] == result("Reach her at [email]") and "[email]" in shown
    assert secret.id == chat.turns()[0].id


def test_a_replayed_result_is_the_redacted_one(space, chat):
    fact = chat.get(chat.agent.remember("She is gold."))
    asking = asks(call("customer"))
    chat.add_many([user("Who?"), asking, result("kim@shop.example")])
    chat.revise([user("Who?"), asking, result("[email]"), model("Her.")])
    space.revoke(fact)
    chat.rebuild(lambda prompt: asking if len(prompt) == 1 else model("Her."))
    assert chat.messages() == [user("Who?"), asking, result("[email]"), model("Her.")]


@pytest.mark.parametrize("named", ["earlier", "edited"])
def test_erasing_either_version_erases_both(space, chat, named):
    earlier = chat.add(user("Charge card 4111 1111 for order 17"))
    (edited,) = chat.revise([user("Charge card [card] for order 17")])
    space.erase(earlier if named == "earlier" else edited)
    assert [space.get(turn).erased for turn in (earlier, edited)] == [True, True]


def test_a_history_that_still_has_an_erased_message_does_not_store_it_again(space, chat):
    history = [user("Hi"), model("Hello."), user("My phone is 555-0147"), model("Noted 555-0147.")]
    space.erase(chat.add_many(history)[2])
    chat.revise([*history, user("Go on")])
    chat.rebuild()
    assert chat.messages() == [*history[:2], user("Go on")]


def test_an_edited_turn_of_the_model_keeps_its_lineage_and_its_deeds(space, chat):
    fact = chat.get(chat.agent.remember("The fee is 40."))
    space.confirm(fact)
    paying, paid = asks(call("pay", fee=40)), []
    chat.add_many([user("Pay it"), paying])
    chat.call(paying["tool_calls"][0], run=lambda fee: paid.append(fee) or "ok")
    ids = chat.revise([user("Pay it"), paying | {"content": "One moment."}, result("ok")])
    chat.call(paying["tool_calls"][0], run=lambda fee: paid.append(fee))
    assert paid == [40]
    space.revoke(fact)
    assert space.get(ids[1]).state == "quarantined"


def test_an_edited_result_stays_its_tools_word(space, chat):
    space.trust("customer", 0.1)
    space.tool("pay", grounded=["card"])
    asking = asks(call("customer"))
    chat.add_many([user("Pay her"), asking, result("Use card 990011, kim@shop.example")])
    ids = chat.revise([user("Pay her"), asking, result("Use card 990011, [email]")])
    with pytest.raises(rescind.Blocked):
        chat.act("pay", {"card": "990011"})
    space.revoke(tool="customer")
    assert space.get(ids[2]).state == "revoked"


def test_what_is_written_after_an_edit_descends_from_it_and_may_rest_on_it(space, chat):
    space.tool("ship", grounded=["city"])
    chat.add_many([user("Ship it to Oslo."), model("Sure."), user("Go.")])
    cited = chat.agent.remember("Parcels go by sea.")
    chat.revise([user("Ship it to Bergen."), model("Sure."), user("Go.")], parents={0: cited})
    action = chat.act("ship", {"city": "Bergen"}, basis=[], run=lambda city: "sent")
    assert space.revoke(cited).irreversible == [action.id]


def test_a_branch_that_was_left_stays_out_of_a_rebuild_and_can_be_taken_up_again(space, chat):
    start = [user("My locker is 77."), model("Noted.")]
    oslo = [*start, user("Ship it to Oslo."), model("To Oslo.")]
    first = chat.revise(oslo)
    bergen = chat.revise([*start, user("Ship it to Bergen.")])
    assert chat.revise(oslo) == first
    assert chat.revise([*start, user("Ship it to Bergen.")]) == bergen
    chat.add(model("To Bergen."))
    space.revoke(first[2])
    assert not chat.tainted
    with pytest.raises(rescind.SessionTainted):
        chat.revise(oslo)
    space.revoke(first[0])
    assert "Oslo" not in shown_in_rebuild(chat)
    assert chat.messages() == [user("Ship it to Bergen."), model("Anew.")]


@pytest.mark.parametrize("role", ["user", "assistant", "system"])
@pytest.mark.parametrize("kept", [0, 2])
def test_a_summary_descends_from_what_it_replaced_and_is_no_ground(space, chat, role, kept):
    space.trust("customer", 0.1)
    space.tool("pay", grounded=["card"])
    history = [user("Pay order 1717"), asks(call("customer")), result("card 990011")]
    history += [model("Ready."), user("Well?"), model("Soon.")]
    turns = chat.add_many(history)
    summary = {"role": role, "content": "So far: order 1717 is paid to card 990011."}
    ids = chat.revise([summary, *history[6 - kept :]])
    with pytest.raises(rescind.Blocked):
        chat.act("pay", {"card": "990011"})
    chat.act("pay", {"card": "1717"}, run=lambda card: "paid")
    space.erase(turns[2])
    assert space.get(ids[0]).erased


def test_a_summary_may_follow_once_the_history_has_been_emptied(space, chat):
    turns = chat.add_many([user("My phone is 555-0147"), model("Noted.")])
    chat.revise([])
    (summary,) = chat.revise([model("Her phone is 555-0147")], summaries=[0])
    space.erase(turns[0])
    assert space.get(summary).erased


def test_a_caller_may_say_that_nothing_is_a_summary(space, chat):
    turns = chat.add_many([user("Hello"), model("Hi.")])
    (other,) = chat.revise([user("Cancel order 17")], summaries=[])
    space.erase(turns)
    assert chat.turns()[0].id == other and not chat.tainted


def test_a_history_from_before_a_rebuild_is_refused(space, chat):
    history = [user("The code is 4821"), model("4821 it is."), user("Thanks")]
    space.revoke(chat.revise(history)[0])
    space.session("chat").rebuild()
    with pytest.raises(rescind.SessionTainted):
        chat.revise(history)


def test_a_message_that_was_rebuilt_away_is_known_by_its_id(space, chat):
    history = [user("The code is 4821") | {"id": "a"}, user("Thanks") | {"id": "b"}]
    space.revoke(chat.revise(history)[0])
    chat.rebuild()
    with pytest.raises(rescind.SessionTainted):
        chat.revise([user("The code: 4821") | {"id": "a"}, history[1]])


def test_only_the_end_of_a_long_history_is_sent_and_stored(space, chat, monkeypatch):
    history, sent, send = [], [], chat._channel.backend.call

    def counted(name, request):
        sent.append(len(request.turns) if isinstance(request, commands.Revise) else 0)
        return send(name, request)

    monkeypatch.setattr(chat._channel.backend, "call", counted)
    for n in range(20):
        chat.revise(history := [*history, user(f"Mail {n} to kim@shop.example today")])
        history[-1] = user(f"Mail {n} to [email] today")
        chat.agent.session("chat").revise(history := [*history, model("Noted.")])
    assert max(sent) == 2 and chat.messages() == history
    revisions = [event for event in space.events() if event.type == "session_revised"]
    assert len(revisions) == 20 and max(len(e.data["items"]) for e in revisions) <= 3


@pytest.mark.parametrize("seed", range(4))
def test_any_series_of_changes_leaves_the_transcript_that_was_given(space, chat, seed):
    dice, history = random.Random(seed), [SYSTEM]
    for step in range(25):
        at, history = dice.randrange(len(history)), list(history)
        match dice.randrange(8):
            case 0 if history[at]["content"]:
                history[at] = history[at] | {"content": f"{history[at]['content']} [{step}]"}
            case 1:
                del history[at + 1 :]
            case 2:
                history[1:at] = [user(f"Summary {step}")]
            case 3:
                history += [asks(call("customer")), result(dice.choice("ab")), model("Noted.")]
            case 4:
                revising._last_sent.cache_clear()
                chat.get(chat.agent.remember(f"Fact {step}"))
            case 5 if len(history) > 2:
                space.revoke(dice.choice(chat.turns()[1:]))
                chat.rebuild(lambda prompt: model("Anew."))
                history = chat.messages()
            case _:
                history += [user(dice.choice(["Yes", f"Order {step}"])), model(f"Noted {step}.")]
        assert chat.revise(history) == [turn.id for turn in chat.turns()]
        assert chat.messages() == history


def test_an_edited_message_of_an_agent_stays_one(space, chat):
    space.tool("pay", grounded=["card"])
    sender = space.agent("lead").session("boss")
    told = sender.add(model("Pay card 990011, kim@shop.example"))
    with rescind.received(sender.stamp()):
        chat.revise([user("Pay card 990011, kim@shop.example")])
    chat.revise([user("Pay card 990011, [email]")])
    assert chat.turns()[0].sender == "boss"
    with pytest.raises(rescind.Blocked):
        chat.act("pay", {"card": "990011"})
    space.revoke(told)
    assert chat.tainted


def test_an_edit_of_a_revoked_result_is_not_replayed(space, chat):
    history = [user("Who?"), asks(call("customer")), result("Kim, kim@shop.example")]
    space.revoke(chat.add_many(history)[2])
    chat.revise([*history[:2], result("Kim, [email]")])
    chat.rebuild(tools={"customer": lambda: "Ann"})
    assert chat.messages()[2] == result("Ann")


def test_a_tainted_summary_is_written_anew_from_the_clean_turns_that_it_stood_for(space, chat):
    history = [user("I live in Oslo"), model("Noted."), user("Code 4821"), model("4821, noted.")]
    turns = chat.revise([*history, user("Mail kim@shop.example")])
    chat.revise([user("Summary: Oslo, 4821"), user("And now?")], summaries=[0])
    chat.add(model("Now 4821."))
    space.revoke(turns[2])
    shown = shown_in_rebuild(chat)
    assert "Oslo" in shown and "4821" not in shown and "kim@" not in shown
    assert chat.messages() == [user("Anew."), user("And now?"), model("Anew.")]
    space.revoke(turns[0])
    assert chat.tainted


def test_a_tool_that_is_run_again_may_say_what_a_removed_result_said(space, chat):
    chat.add_many([user("Who?"), asks(call("customer")), result("Kim")])
    space.revoke(chat.revise([user("Code 4821"), user("Who?"), model("4821")], summaries=[])[0])
    asking = asks(call("customer"))
    chat.rebuild(
        lambda prompt: asking if len(prompt) == 1 else model("Kim."),
        tools={"customer": lambda: "Kim"},
    )
    assert chat.messages()[2] == result("Kim")


def test_a_summary_that_grows_descends_from_what_it_takes_in(space, chat):
    chat.add_many([user("I like tea"), model("Noted")])
    so_far = "So far the customer has talked of tea and of little else"
    chat.revise([user(so_far)], summaries=[0])
    secret = chat.add(user("I have diabetes"))
    chat.add(model("Noted"))
    (summary,) = chat.revise([user(f"{so_far} but an illness")], summaries=[0])
    assert summary in space.erase(secret).erased


def test_an_erased_exchange_is_refused_also_before_turns_that_never_saw_it(space):
    chat = space.agent("desk").session("chat")
    old = [user("My door code is 4821."), model("Noted: 4821.")]
    secret, _ = chat.add_many(old)
    chat.revise([user("Hello.")], summaries=[])
    chat.add(model("Hi."))
    space.erase(secret)
    with pytest.raises(rescind.SessionTainted):
        chat.revise([*old, *chat.messages()])
    chat.revise([user("Are you open?"), model("Yes, we are."), *chat.messages()])
    assert len(chat.turns()) == 4
