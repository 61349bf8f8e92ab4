"""Rebuilds across agents: the sender goes first, and no deed is done again."""

import random
import re
from functools import partial

import pytest

import rescind
from rescind._handles import rebuilds
from rescind._handles.rebuilding import NOT_RUN, Rebuilding
from rescind_schema import messages
from tests.chats import asks, call, model, result, user


def fee_in(messages):
    """What a model makes of all that it is shown."""
    return [*re.findall(r"fee (?:is )?(\d+)", repr(messages)), "unknown"][0]


def lead(messages):
    if messages[-1]["role"] == "user":
        task = f"Do {messages[-1]['content']} with fee {fee_in(messages)}"
        return asks(call("delegate", to="billing", task=task))
    return model(f"They say: {messages[-1]['content']}")


def billing(messages):
    if messages[-1]["role"] == "user":
        return asks(call("charge", fee=fee_in(messages[-1:])))
    return model(f"Charge of {fee_in(messages[-3:])}: {messages[-1]['content']}")


def work(chat, speak, run):
    while calls := chat.add(speak(chat.window())).message.get("tool_calls"):
        chat.call(calls[0], run=run)
    return chat.messages()[-1]["content"]


class Team:
    """A supervisor that hands each of its user's requests to one helper."""

    def __init__(self, space, requests=("job A",)):
        self.charged = []
        self.boss = space.agent("lead").session("boss")
        self.helper = space.agent("billing").session("helper")
        self.fact = self.boss.add({"role": "system", "content": "The fee is 40"})
        for request in requests:
            self.boss.add(user(request))
            work(self.boss, lead, self.delegate)

    def delegate(self, to, task):
        self.helper.add(user(task))
        return work(self.helper, billing, lambda fee: self.charged.append(fee) or "paid")


@pytest.fixture(autouse=True)
def audited(space):
    yield
    assert space.audit().ok


def said(chat):
    return [message["content"] for message in chat.messages() if message["content"]]


@pytest.mark.parametrize("first", ["boss", "helper"])
def test_two_agents_that_talk_back_and_forth_are_rebuilt_in_turn(space, first):
    team = Team(space, ["job A", "job B", "job C"])
    space.revoke(team.fact)
    models = {"lead": lead, "billing": billing}
    chat = getattr(team, first)
    rebuilt = chat.rebuild(models[chat.info().agent], agents=models)
    answer = f"Charge of unknown: {NOT_RUN}"
    assert said(team.helper) == [
        text for job in "ABC" for text in (f"Do job {job} with fee unknown", NOT_RUN, answer)
    ]
    assert said(team.boss) == [
        text for job in "ABC" for text in (f"job {job}", answer, f"They say: {answer}")
    ]
    assert team.charged == ["40"] * 3
    assert (rebuilt.turns_generated, rebuilt.first_tainted_turn) == (6, 0)


def test_rebuilt_words_are_messages_that_a_second_revocation_follows(space):
    team = Team(space, ["job A", "job B"])
    space.revoke(team.fact)
    team.boss.rebuild(lead, agents={"billing": billing})
    assert team.helper.turns()[0].sender == "boss" and team.boss.turns()[2].sender == "helper"
    space.revoke(team.boss.turns()[0])
    assert team.helper.tainted
    team.helper.rebuild(billing, agents={"lead": lead})
    assert "job A" not in repr(said(team.helper) + said(team.boss))
    assert said(team.helper)[:2] == [
        "[System notice] A message from `lead` was withdrawn.",
        "Do job B with fee unknown",
    ]


def test_each_agent_alone_gets_the_rebuilt_message_or_is_told_that_it_was_withdrawn(space):
    team = Team(space)
    space.revoke(team.fact)
    team.boss.rebuild(lead)
    assert "withdrawn" in said(team.boss)[1]
    team.helper.rebuild(billing)
    assert said(team.helper)[0] == "Do job A with fee unknown"


def test_a_receiver_that_cannot_wait_for_its_sender_is_not_asked_about_the_message(space):
    team = Team(space)
    space.revoke(team.fact)
    team.helper.rebuild(lambda prompt: pytest.fail("nothing prompted the model"))
    assert said(team.helper) == ["[System notice] A message from `lead` was withdrawn."]


def test_a_call_to_another_agent_does_not_take_the_place_of_the_old_one(space):
    team = Team(space)
    space.revoke(team.fact)
    elsewhere = asks(call("delegate", to="legal", task="Sue them"))
    team.boss.rebuild(
        lambda prompt: elsewhere if len(prompt) == 1 else model("Done."),
        agents={"billing": billing},
    )
    team.helper.rebuild(billing)
    assert said(team.boss)[1] == NOT_RUN and "Sue" not in repr(said(team.helper))


def test_a_helper_that_read_the_fact_goes_first_and_keeps_its_clean_message(space):
    boss = space.agent("lead").session("boss", owner="ann")
    helper, fact = space.agent("policy").session("helper"), boss.agent.remember("The fee is 40")

    def delegate(to, task):
        helper.add(user(task))
        helper.get(fact)
        return helper.add(model("The fee is 40")).text

    boss.add(user("job A"))
    work(boss, lead, delegate)
    message = helper.turns()[0]
    space.revoke(fact)
    boss.rebuild(lead, agents={"policy": lambda prompt: model("No fee that I know of")})
    assert said(boss)[-1] == "They say: No fee that I know of"
    assert helper.turns()[0] == message and message.owner == "ann"


@pytest.mark.parametrize("late", [False, True])
def test_a_message_by_stamp_becomes_the_senders_rebuilt_reply(space, late):
    sender, receiver = space.agent("lead").session("s"), space.agent("billing").session("r")
    fact = sender.add(user("The fee is 40"))
    sender.add_many([user("Tell billing"), model("Charge fee 40")])
    stamp = sender.stamp()

    def deliver():
        with rescind.received(stamp):
            receiver.add(user("Queued job: Charge fee 40"))

    late or deliver()
    space.erase(fact)
    sender.rebuild(lambda prompt: model("Charge the usual fee"))
    late and deliver()
    receiver.rebuild(billing)
    assert said(receiver) == ["Charge the usual fee"] and receiver.turns()[0].sender == "s"


def test_parallel_delegations_are_not_mixed_up(space):
    boss = space.agent("lead").session("boss")
    helpers = {name: space.agent("helper").session(name) for name in ("tea", "jam")}
    fact = boss.add(user("The fee is 40"))
    boss.add(user("Go"))

    def delegate(task):
        chat = helpers[task.split()[1]]
        return chat.add_many([user(task), model(f"{task}: done")])[1].text

    calls = [call("delegate", name, task=f"Buy {name} at 40") for name in helpers]
    boss.add(asks(*calls))
    for each in calls:
        boss.call(each, run=delegate)
    boss.add(model("Bought."))
    space.revoke(fact)
    anew = asks(*(call("delegate", name, task=f"Buy {name}") for name in ("jam", "tea")))
    boss.rebuild(
        lambda prompt: anew if len(prompt) == 1 else model("Bought."),
        agents={"helper": lambda prompt: model(f"{prompt[-1]['content']}: done")},
    )
    assert boss.messages()[2:4] == [result("Buy jam: done", "jam"), result("Buy tea: done", "tea")]
    assert [said(helpers[name])[0] for name in helpers] == ["Buy tea", "Buy jam"]


def test_a_read_tool_that_turns_to_an_agent_is_not_run(space):
    space.tool("ask", effect="read")
    chat, helper = space.agent("lead").session("s"), space.agent("helper").session("h")
    space.revoke(chat.add_many([user("Code 4821"), user("Well?"), model("4821")])[0])
    chat.rebuild(
        lambda prompt: asks(call("ask")) if len(prompt) == 1 else model("No idea"),
        tools={"ask": lambda: helper.add(user("Any code?")).text},
    )
    assert said(chat)[1] == NOT_RUN and helper.turns() == []


def test_each_rebuilt_turn_of_a_shared_session_keeps_its_agent(space):
    chat = space.agent("writer").session("shared")
    critic = chat.admit("critic")
    fact = chat.add(user("Code 4821"))
    chat.add_many([user("Write"), model("Draft 4821")], source="intern")
    critic.add(model("Bad 4821"))
    space.revoke(fact)
    rebuilding, speakers = space.session("shared").rebuilding(), []
    while rebuilding.prompt is not None:
        speakers.append((rebuilding.agent, rebuilding.source))
        rebuilding.feed(model(f"From {rebuilding.agent}"))
    rebuilding.commit()
    assert speakers == [("writer", "intern"), ("critic", None)]
    assert [(turn.agent, turn.source) for turn in space.session("shared").turns()[1:]] == [
        ("writer", "intern"),
        ("critic", "critic"),
    ]


@pytest.mark.parametrize("seed", range(6))
def test_a_chain_of_three_agents_forgets_a_fact_wherever_it_came_in(space, seed):
    dice, paid, prompts = random.Random(seed), [], []
    dialect = dice.choice(["chat", "anthropic", "responses"])
    chats = [space.agent(name).session(name) for name in ("top", "middle", "bottom")]
    facts = []

    def speak(level, prompt):
        prompts.append(prompt)
        code = "4821" if "4821" in repr(prompt) else "none"
        if messages.role(prompt[-1]) != "user":
            return messages.say(dialect, "assistant", f"Level {level} has code {code}")
        tool, task = "pay" if level == 2 else "delegate", f"Step {len(prompt)} with code {code}"
        asked = messages.Call(f"c{len(prompts)}", tool, {"task": task}, dialect)
        return messages.say(dialect, "assistant", "", [asked])

    def run(level, task):
        chat = chats[level]
        if dice.random() < 0.3 or (not facts and task == "Job 2"):
            facts.append(chat.add_many(messages.say(dialect, "system", "The code is 4821"))[0])
        chat.add(user(task))
        (asking,) = speak(level, chat.window())
        chat.add(asking)
        item = (asking.get("tool_calls") or asking.get("content") or [asking])[0]
        chat.call(item, run=lambda task: run(level + 1, task) if level < 2 else paid.append(task))
        return chat.add_many(speak(level, chat.window()))[0].text

    for job in range(3):
        run(0, f"Job {job}")
    dice.choice([space.revoke, space.erase])(facts)
    prompts.clear()
    models = {chat.name: partial(speak, level) for level, chat in enumerate(chats)}
    for chat in dice.sample(chats, 3):
        chat.rebuild(models[chat.name], agents=models)
    transcripts = repr([chat.messages() for chat in chats])
    assert prompts and "4821" not in repr(prompts) + transcripts and len(paid) == 3
    assert "withdrawn" not in transcripts


def long_team(space, seed):
    """A supervisor that answers some requests itself, so that hand-overs lie unevenly."""
    dice, team = random.Random(seed), Team(space, [])
    for number in range(12):
        team.boss.add(user(f"job {number}"))
        work(team.boss, lead, team.delegate)
        for _ in range(dice.choice([0, 0, 1, 6])):
            team.boss.add_many([user("Thanks"), model("Fee 40")])
    space.revoke(team.fact)
    return team


def polite(prompt):
    return model(f"{len(prompt)} so far") if prompt[-1]["content"] == "Thanks" else lead(prompt)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_short_passes_give_what_whole_ones_do(ledger, space, monkeypatch, seed):
    def rebuilt(space, turns):
        monkeypatch.setattr(rebuilds, "_PASS_TURNS", turns)
        team = long_team(space, seed)
        made = team.boss.rebuild(polite, agents={"billing": billing})
        return said(team.boss), said(team.helper), made.turns_generated, made.first_tainted_turn

    assert rebuilt(space, 1) == rebuilt(ledger.space(f"{space.name}-whole"), 10_000)


def test_a_pass_is_planned_for_its_own_stretch_and_not_the_whole_session(space, monkeypatch):
    team, plans, begin = Team(space, [f"job {n}" for n in range(30)]), [], Rebuilding.__init__

    def noted(rebuilding, channel, plan, *others):
        plans.append(len(plan.prefix) + len(plan.steps))
        begin(rebuilding, channel, plan, *others)

    monkeypatch.setattr(Rebuilding, "__init__", noted)
    space.revoke(team.fact)
    team.boss.rebuild(lead, agents={"billing": billing})
    assert len(plans) > 60 > max(plans[2:]) * 4


def test_a_revocation_between_two_passes_reaches_what_the_first_made(space):
    team = Team(space, ["job A", "job B", "job C"])
    first, prompts = team.boss.turns()[1], []
    space.revoke(team.fact)

    def interrupted(prompt):
        if "job B" in prompt[-1]["content"] and not prompts:
            space.revoke(first)
            prompts.append([])
        return billing(prompt)

    def watched(prompt):
        prompts.extend([prompt] if prompts else [])
        return lead(prompt)

    team.boss.rebuild(watched, agents={"billing": interrupted})
    assert len(prompts) > 1 and "job A" not in repr(prompts) + repr(said(team.boss))
