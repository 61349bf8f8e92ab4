"""The layers of a rebuild beyond a session's turns: context summaries and memories."""

import json
import zlib

import pytest

import rescind
from rescind_schema.messages import text


def user(content):
    return {"role": "user", "content": content}


def parrot(messages):
    """Repeats all that it was told, so whatever is in its prompt shows in its answer."""
    return {"role": "assistant", "content": " ".join(map(text, messages))}


def digest(messages):
    """Its answer depends on every character of its prompt."""
    return {"role": "assistant", "content": str(zlib.crc32(json.dumps(messages).encode()))}


def never(messages):
    raise AssertionError("no model is needed here")


@pytest.fixture
def agent(space):
    return space.agent("support")


@pytest.fixture
def chat(agent):
    return agent.session("chat")


def converse(chat, model, *lines):
    turns = []
    for line in lines:
        if line == "compact":
            chat.compact(model)
        else:
            turns.append(chat.add(user(line)))
            chat.add(model(chat.window()))
    return turns


def test_the_window_starts_at_the_latest_summary(chat):
    chat.add({"role": "system", "content": "Be brief."})
    converse(chat, digest, "one", "compact", "two")
    summary = chat.compact(digest, "Sum up.")
    chat.add(user("three"))
    system = {"role": "system", "content": "Be brief."}
    assert chat.window() == [system, user("Sum up."), summary.message, user("three")]
    assert len(chat.messages()) == 10


@pytest.mark.parametrize("position", range(5))
def test_context_summaries_are_rebuilt_as_the_twins(space, agent, chat, position):
    lines = ["one", "compact", "two", "compact", "three"]
    converse(chat, digest, *lines[:position])
    [secret] = converse(chat, digest, "the code is 4821")
    converse(chat, digest, *lines[position:])
    space.revoke(secret)
    chat.rebuild(digest)
    converse(twin := agent.session("twin"), digest, *lines)
    assert chat.messages() == twin.messages()


def test_a_dropped_summary_gives_back_the_turns_that_it_stood_for(space, chat):
    _, secret = converse(chat, digest, "one", "the code is 4821", "compact")
    chat.add(user("two"))
    space.revoke(secret)
    chat.rebuild()
    assert [m["content"] for m in chat.window() if m["role"] == "user"] == ["one", "two"]


def test_a_reply_to_the_old_transcript_is_refused_after_a_rebuild(space, chat):
    [secret] = converse(chat, parrot, "the code is 4821")
    chat.add(user("Hello"))
    slow_reply = parrot(chat.messages())
    space.revoke(secret)
    space.session("chat").rebuild(parrot)
    with pytest.raises(rescind.SessionTainted, match="read them again"):
        chat.add(slow_reply)
    chat.add(parrot(chat.messages()))
    assert "4821" not in str(chat.messages())


def test_a_summary_of_summaries_is_rebuilt_from_what_is_clean(space, agent):
    secret, fact = agent.remember("The code is 4821"), agent.remember("Mia lives in Oslo")
    summary = agent.remember("4821, Oslo", kind="summary", parents=[secret, fact])
    profile = agent.remember(
        "Mia: 4821", kind="profile", parents=[summary], value=4821, metadata={"code": 4821}
    )
    space.revoke(secret)
    new_summary, new_profile = (space.rebuild(old, parrot) for old in (summary, profile))
    assert (new_summary.parents, new_profile.parents) == ((fact.id,), (new_summary.id,))
    assert "Oslo" in agent.get(new_profile).text
    assert "4821" not in f"{new_profile.text}{new_profile.value}{new_profile.metadata}"
    assert not space.pending()
    assert space.rebuild(summary, never) is None
    space.erase(secret)
    assert agent.get(new_profile).text == new_profile.text


def test_a_rebuilt_memory_keeps_its_slot_and_is_no_wider(space):
    agent = space.agent("billing", roles=["finance"])
    secret = agent.remember("The code is 4821", readers=["finance"])
    fact = agent.remember("Mia lives in Oslo")
    old = agent.remember(
        "4821, Oslo",
        kind="profile",
        parents=[secret, fact],
        owner="mia",
        subject="mia",
        attribute="profile",
        readers=["billing"],
    )
    space.revoke(secret)
    new = space.rebuild(old, parrot)
    assert (new.readers, new.owner, new.authority) == (old.readers, "mia", old.authority)
    assert agent.belief("mia", "profile", owner="mia").id == new.id


def test_the_model_may_answer_with_a_clients_message_object(space, agent):
    class Reply:
        def model_dump(self, **options):
            return {"role": "assistant", "content": "Oslo"}

    secret, fact = agent.remember("The code is 4821"), agent.remember("Mia lives in Oslo")
    old = agent.remember("4821, Oslo", kind="summary", parents=[secret, fact])
    space.revoke(secret)
    with pytest.raises(rescind.Invalid):
        space.rebuild(old, lambda messages: "<think>Oslo, then.</think>")
    assert space.rebuild(old, lambda messages: Reply()).text == "Oslo"


def test_a_rebuilt_memory_does_not_displace_a_later_one(space, agent):
    slot = {"kind": "profile", "subject": "mia", "attribute": "profile"}
    secret, fact = agent.remember("The code is 4821"), agent.remember("Mia lives in Oslo")
    old = agent.remember("4821, Oslo", parents=[secret, fact], **slot)
    space.revoke(secret)
    later = agent.remember("Mia has moved to Rome", **slot)
    space.rebuild(old, parrot)
    assert agent.belief("mia", "profile").id == later.id
    assert space.rebuild(old, never) is None


def test_a_source_revoked_while_the_model_writes_is_not_used(space, agent):
    first, second, fact = map(agent.remember, ["code 4821", "PIN 9157", "Oslo"])
    summary = agent.remember("all", kind="summary", parents=[first, second, fact])
    space.revoke(first)
    assert space.rebuild(summary, lambda m: space.revoke(second) and parrot(m)) is None
    assert space.rebuild(summary, parrot).parents == (fact.id,)


def test_what_has_no_clean_source_or_was_held_by_name_stays_in_quarantine(space, agent):
    secret, fact = agent.remember("The code is 4821"), agent.remember("Mia lives in Oslo")
    orphan = agent.remember("4821", kind="summary", parents=[secret])
    doubted = agent.remember("Oslo", kind="summary", parents=[fact])
    space.revoke(secret)
    space.quarantine(doubted)
    assert [space.rebuild(each, never) for each in (orphan, doubted, fact)] == [None] * 3
    assert len(space.pending().quarantined) == 2


def test_memories_that_a_session_wrote_follow_its_rebuilt_turns(space, chat):
    space.policy(heal="off")
    [secret, _] = converse(chat, parrot, "the code is 4821", "I live in Oslo")
    saved_reply = chat.remember(chat.messages()[-1]["content"])
    summary = chat.remember("Oslo, and 4821", kind="summary")
    own_words = chat.remember("The code has four digits, from 4 to 1")
    chat.add(user("I like tea"))
    quoted = chat.remember("I like tea")
    space.revoke(secret)
    assert space.rebuild(saved_reply, never) is None, "its session is still tainted"

    chat.rebuild(parrot)
    assert space.rebuild(saved_reply, never).text == chat.messages()[1]["content"]
    assert space.rebuild(quoted, never).text == "I like tea"
    rewritten = space.rebuild(summary, parrot).text
    assert "Oslo" in rewritten and "4821" not in rewritten and "tea" not in rewritten
    assert space.rebuild(own_words, never) is None
    assert [record.id for record in space.pending().quarantined] == [own_words.id]


@pytest.mark.parametrize(("noted", "comes_back"), [("Oslo", True), ("4821", False)])
def test_a_memory_written_by_a_tool_returns_only_if_its_call_does(space, chat, noted, comes_back):
    space.policy(heal="off")

    def model(messages):
        if messages[-1] != user("Take a note") or noted not in str(messages):
            return {"role": "assistant", "content": "Done."}
        function = {"name": "note", "arguments": json.dumps({"fact": noted})}
        return {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}

    space.tool("note", effect="reversible")
    secret, *_ = converse(chat, model, "the code is 4821", "I live in Oslo", "Take a note")
    chat.call(chat.messages()[-1]["tool_calls"][0], run=lambda fact: chat.remember(fact).text)
    chat.add(model(chat.messages()))
    space.revoke(secret)
    chat.rebuild(model)
    [old] = space.pending().quarantined
    new = space.rebuild(old, never)
    assert (new and new.text) == (noted if comes_back else None)
