"""A session follows what an application makes of its history. LangChain has tests of its own."""

import asyncio
import copy
import json
import random
import re
from dataclasses import dataclass

import agents
import pytest
from agents.extensions.handoff_filters import remove_all_tools
from agents.run_config import ModelInputData
from pydantic import BaseModel
from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability, ProcessHistory
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelRequest, UserPromptPart

import rescind
from rescind.openai_agents import Session
from rescind.prompt import render
from rescind_schema import messages
from tests.integrations.crew import AgentsSdk, LangChain, Plain, PydanticAi

pytestmark = pytest.mark.anyio
SECRET, ADDRESS = "My door code is 4821.", "kim@shop.example"


async def customer(number: int) -> str:
    """Look a customer up."""
    return f"Customer {number} is at {ADDRESS}"


@dataclass
class Shop:
    """An application's own state, which its runs are given."""

    name: str = "Corner"


def in_shop(context):
    """`customer` as a tool that takes the run's context, whose class is given."""

    async def customer(run: context[Shop], number: int) -> str:
        """Look a customer up."""
        return f"Customer {number} of {shop_of(run).name} is at {ADDRESS}"

    return customer


def shop_of(run):
    return run.deps if isinstance(run, RunContext) else run.context


def serving(run, agent=None):
    return f"You serve {shop_of(run).name}."


def shopkeeper(turns):
    """Its calls differ once it has seen the secret, so that a rebuild has to run the tool."""
    said = " ".join(map(messages.text, turns))
    if isinstance(thought := telltale(turns), str):
        return " ".join([thought, *re.findall(r"You serve (\w+)", said)[-1:]])
    return [(tool, {"number": given["number"] + 100 * ("4821" in said)}) for tool, given in thought]


def telltale(turns):
    """Its reply says which question it answers, and gives away whatever it should not have seen."""
    said = [messages.text(turn) for turn in turns]
    number = re.findall(r"Question (\d+)", " ".join(["Question 0", *said]))[-1]
    if "look" in said[-1] and not messages.results(turns[-1]):
        return [("customer", {"number": int(number)})]
    return " ".join([f"Answer {number}", *re.findall(f"4821|{ADDRESS}", " ".join(said))[:1]])


def redacted(value):
    return json.loads(json.dumps(value).replace(ADDRESS, "[address]"))


def redact(history):
    dumped = ModelMessagesTypeAdapter.dump_python(history, mode="json")
    return ModelMessagesTypeAdapter.validate_python(redacted(dumped))


class RedactRequest(AbstractCapability):
    async def before_model_request(self, ctx, request_context):
        request_context.messages = redact(request_context.messages)
        return request_context


def redacting(data):
    return ModelInputData(redacted(data.model_data.input), data.model_data.instructions)


class Kept:
    """A Pydantic AI application that stores its history as JSON, and redacts with a processor."""

    redactor = ProcessHistory(redact)

    def __init__(self, space):
        self.member = PydanticAi(space, "desk", shopkeeper, [in_shop(RunContext)])
        self.stored, self.shop = [], Shop()

    async def say(self, text):
        agent = self.member.agent(self.redactor, deps_type=Shop, system_prompt="Be brief.")
        agent.system_prompt(dynamic=True)(lambda run: serving(run))
        history = ModelMessagesTypeAdapter.validate_python(self.stored)
        result = await agent.run(
            text, conversation_id="chat", message_history=history, deps=self.shop
        )
        self.stored = json.loads(result.all_messages_json())

    async def load(self):
        return [piece for message in self.stored for piece in messages.split(message)]

    async def save(self, history):
        self.stored = history


class KeptWhole(Kept):
    """The same, but only each request is redacted."""

    redactor = RedactRequest()


class InSession:
    """An Agents SDK application that edits its session, and redacts with a filter."""

    def __init__(self, space):
        self.member = AgentsSdk(space, "desk", shopkeeper, [in_shop(agents.RunContextWrapper)])
        self.shop = Shop()

    async def say(self, text):
        session = self.member.session("chat")
        agent = session.bind(self.member.agent(instructions=serving))
        config = agents.RunConfig(call_model_input_filter=redacting)
        await agents.Runner.run(agent, text, session=session, run_config=config, context=self.shop)

    async def load(self):
        self.session = self.member.session("chat")
        self.loaded = await self.session.get_items()
        return copy.deepcopy(self.loaded)

    async def save(self, history):
        same = next(
            (at for at, item in enumerate(history) if item != self.loaded[at]), len(history)
        )
        for _ in self.loaded[same:]:
            await self.session.pop_item()
        await self.session.add_items(history[same:])


async def live(app, seed, with_secret):
    """Say, edit, remove and fork by the seed. The secret is said once, and stays."""
    dice, asked = random.Random(seed), []
    secret_at = dice.randrange(1, 5)
    for number in range(1, 9):
        text = f"Question {number}: {dice.choice(['look me up', 'how are you'])}, says Kim"
        await app.say(text)
        asked.append(number)
        if number == secret_at and with_secret:
            await app.say(SECRET)
        change, chosen = dice.choice(["none", "edit", "remove", "fork"]), dice.choice(asked)
        if change == "none" or (change != "edit" and chosen <= secret_at):
            continue
        history = await app.load()
        starts = [at for at, turn in enumerate(history) if messages.role(turn) == "user"]
        start = next(at for at in starts if f"Question {chosen}:" in messages.text(history[at]))
        end = next((at for at in starts if at > start), len(history))
        if change == "edit":
            history[start] = json.loads(json.dumps(history[start]).replace("Kim", "Kim Lee"))
        else:
            del history[start : end if change == "remove" else None]
            asked = [n for n in asked if n < chosen or (n > chosen and change == "remove")]
        await app.save(history)


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 16))]
)
@pytest.mark.parametrize("kind", [Kept, KeptWhole, InSession], ids=lambda kind: kind.__name__)
async def test_a_conversation_is_as_if_the_fact_had_never_been_said(ledger, kind, seed):
    ends = []
    for with_secret in (True, False):
        space = ledger.space(f"twin-{with_secret}".lower())
        space.tool("customer", effect="read")
        await live(app := kind(space), seed, with_secret)
        if with_secret:
            space.revoke([turn for turn in space.records(kind="turn") if turn.text == SECRET])
        asked = len(app.member.prompts)
        await app.say("Question 99: anything else?")
        assert not any(ADDRESS in text for prompt in app.member.prompts for text in prompt)
        assert not any("4821" in text for prompt in app.member.prompts[asked:] for text in prompt)
        ends.append((app.member.prompts[-1], [messages.text(turn) for turn in await app.load()]))
        assert space.audit().ok
    assert ends[0] == ends[1]
    assert ends[0][1][-1] == "Answer 99 Corner"


def turn_with(space, words):
    return next(turn for turn in space.records(kind="turn") if words in turn.text)


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_rebuild_uses_the_filter_that_the_runner_was_given(space, streamed):
    space.tool("customer", effect="read")
    member = AgentsSdk(space, "desk", telltale, [customer])

    async def say(text):
        session = member.session("chat")
        given = {
            "session": session,
            "run_config": agents.RunConfig(call_model_input_filter=redacting),
        }
        if streamed:
            result = agents.Runner.run_streamed(session.bind(member.agent()), text, **given)
            return [event async for event in result.stream_events()]
        return await agents.Runner.run(session.bind(member.agent()), text, **given)

    for text in ("Question 1: look me up", SECRET, "Question 2: hello"):
        await say(text)
    space.revoke(turn_with(space, SECRET))
    await say("Question 3: hello")
    assert member.prompts[-1][-3:] == ["Question 2: hello", "Answer 2", "Question 3: hello"]
    assert not any(ADDRESS in text for prompt in member.prompts for text in prompt)


@pytest.mark.parametrize(
    "filtered", [{"input_filter": remove_all_tools}, {"nest_handoff_history": True}]
)
async def test_after_a_handoff_a_rebuild_shows_what_the_run_showed(space, filtered):
    def pass_on(turns):
        if "look" not in messages.text(turns[-1]) and not messages.results(turns[-1]):
            return "Hello."
        return [("transfer_to_sales", {})] if messages.results(turns[-1]) else telltale(turns)

    space.tool("customer", effect="read")
    desk, sales = (
        AgentsSdk(space, "desk", pass_on, [customer]),
        AgentsSdk(space, "sales", lambda _: "Hi."),
    )
    agent = desk.agent(handoffs=[agents.handoff(sales.agent(), **filtered)])
    await desk.ask("Question 1: look me up", "twin", agent)
    for text in (SECRET, "Question 1: look me up"):
        await desk.ask(text, "chat", agent)
    space.revoke(turn_with(space, SECRET))
    await desk.ask("Hello", "chat", agent)
    live, _, rebuilt = (sorted(re.findall(r"(?:call-\w+)|(\w+)", str(p))) for p in sales.prompts)
    assert rebuilt == live


@pytest.mark.parametrize("role", ["assistant", "user", "system"])
@pytest.mark.parametrize("emptied_by", ["clear_session", "pop_item"])
async def test_a_summary_goes_with_what_it_stands_for(space, role, emptied_by):
    member = AgentsSdk(space, "desk", lambda turns: "It is 555-0147")
    session = member.session("chat")
    phone = session.chat.get(space.agent("crm").remember("Ann's phone is 555-0147"))
    await member.ask("My phone?", "chat")
    for _ in await session.get_items():
        await getattr(session, emptied_by)()
    await session.add_items([{"role": role, "content": "In short: her phone is 555-0147"}])
    space.erase(phone)
    assert [record for record in space.records() if "555-0147" in record.text] == []


async def test_a_session_that_is_cleared_and_then_run_starts_afresh(space):
    member = AgentsSdk(space, "desk", telltale)
    session = member.session("chat")
    for text in (SECRET, "Hello"):
        await session.clear_session()
        await agents.Runner.run(session.bind(member.agent()), text, session=session)
    assert space.revoke(turn_with(space, SECRET)).sessions == []


def test_a_misspelt_setting_is_refused(space):
    with pytest.raises(TypeError):
        Session(space.agent("desk").session("chat"), session_settings={"limt": 4})


async def test_a_set_up_has_the_settings_and_the_output_type(space):
    class Code(BaseModel):
        code: int

    member = AgentsSdk(space, "desk", lambda turns: '{"code": 1}')
    settings = agents.ModelSettings(reasoning={"effort": "high"}, extra_headers={"Key": "secret"})
    await member.ask("The code?", "chat", member.agent(output_type=Code, model_settings=settings))
    (setup,) = space.session("chat").setups()
    assert setup.decoding == {"reasoning": {"effort": "high"}}
    assert list(setup.output["schema"]["properties"]) == ["code"] and not setup.private


async def test_a_dynamic_system_prompt_is_worked_out_again(space):
    member = PydanticAi(space, "desk", telltale)
    agent = member.agent(deps_type=str)

    @agent.system_prompt(dynamic=True)
    def today(ctx) -> str:
        return f"Today is {ctx.deps}."

    for day, text in [("Monday", "Hello"), ("Tuesday", SECRET), ("Friday", "And now?")]:
        if day == "Friday":
            space.revoke(turn_with(space, SECRET))
        await agent.run(text, deps=day, conversation_id="chat")
        assert member.prompts[-1][0] == space.session("chat").turns()[0].text == f"Today is {day}."


async def test_a_fork_into_another_conversation_keeps_its_history_and_lineage(space):
    async def pay() -> str:
        """Pay."""
        return "paid"

    def brain(turns):
        return [("pay", {})] if messages.text(turns[-1]) == "Pay." else telltale(turns)

    member = PydanticAi(space, "desk", brain, [pay])
    await member.ask(SECRET, "chat")
    begun = (await member.agent().run("Pay.", conversation_id="chat")).all_messages()
    fork = await member.agent().run("And now?", conversation_id="fork", message_history=begun)
    assert fork.output == "Answer 0 4821"

    repair = space.revoke(space.session("chat").turns()[0])
    assert (sorted(repair.sessions), len(repair.irreversible)) == (["chat", "fork"], 1)
    again = await member.agent().run("Sure?", message_history=fork.all_messages())
    assert (again.output, again.conversation_id) == ("Answer 0", "fork")
    with pytest.raises(rescind.SessionTainted):
        await member.agent().run("Hello", conversation_id="late", message_history=begun)


async def test_a_history_that_is_pieced_together_from_new_messages_loses_what_was_revoked(space):
    member, history = PydanticAi(space, "desk", telltale), []
    for text in (SECRET, "Hello", "And now?", "Sure?"):
        if text == "And now?":
            space.revoke(turn_with(space, SECRET))
        result = await member.agent().run(text, conversation_id="chat", message_history=history)
        history = [*history, *result.new_messages()]
    assert member.prompts[-1][::2] == ["Hello", "And now?", "Sure?"]
    assert result.output == "Answer 0"


async def test_an_interface_that_sends_the_whole_history_bare_loses_what_was_revoked(space):
    member, said = PydanticAi(space, "desk", telltale), []
    for text in ("Question 1: hello", SECRET, "Question 2: hello", "Question 3: hello"):
        if text.startswith("Question 2"):
            space.revoke(turn_with(space, SECRET))
            said[0] = ("user", "Question 1: hello again")
        turns = [messages.say("pydantic-ai", *each)[0] for each in [*said, ("user", text)]]
        history = ModelMessagesTypeAdapter.validate_python(turns)
        result = await member.agent().run(conversation_id="chat", message_history=history)
        said += [("user", text), ("assistant", result.output)]
    assert member.prompts[-1][::2] == [said[0][1], "Question 2: hello", "Question 3: hello"]
    assert result.output == "Answer 3"


async def test_two_runs_at_once_in_one_conversation_lose_no_turn(space):
    member = PydanticAi(space, "desk", telltale)
    await asyncio.gather(*(member.ask(f"Question {n}: hello", "chat") for n in (1, 2, 3)))
    assert len(space.session("chat").turns()) == 6


async def test_a_summary_by_a_processor_is_written_anew(space):
    def summarise(history):
        if len(history) < 5:
            return history
        said = " ".join(part.content for message in history[:-1] for part in message.parts)
        return [ModelRequest([UserPromptPart(f"In short: {said}")]), history[-1]]

    async def note_tools(self, ctx, request_context):
        offered.append(bool(request_context.model_request_parameters.function_tools))
        return request_context

    member, offered = PydanticAi(space, "desk", telltale, [customer]), []
    noting = type("Noting", (AbstractCapability,), {"before_model_request": note_tools})
    agent = member.agent(ProcessHistory(summarise), noting())
    for text in (SECRET, "Question 1: hello", "Question 2: hello"):
        await member.ask(text, "chat", agent)
    assert member.shown().startswith("In short") and "4821" in member.shown()
    space.revoke(next(turn for turn in space.records(kind="turn") if turn.text == SECRET))
    assert await member.ask("Question 3: hello", "chat", agent) == "Answer 3"
    assert offered.count(False) == 1


def quoting(kind, where, member, recall):
    """An application that writes what it recalls into one place of its prompt."""
    if where == "message":
        return lambda text: member.ask(f"{recall(None)}\n{text}", "chat")
    if kind is AgentsSdk:
        agent = member.agent(instructions=lambda run, agent: f"Be brief.\n{recall(None)}")
    else:

        def quote(ctx: RunContext) -> str:
            return f"Be brief.\n{recall(ctx)}"

        getattr(agent := member.agent(), where)(quote)
    return lambda text: member.ask(text, "chat", agent)


@pytest.mark.parametrize("through", ["session", "agent"])
@pytest.mark.parametrize(
    ("kind", "where"),
    [
        *((kind, "message") for kind in (Plain, LangChain, AgentsSdk, PydanticAi)),
        (AgentsSdk, "instructions"),
        (PydanticAi, "instructions"),
        (PydanticAi, "system_prompt"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
async def test_what_a_prompt_quotes_goes_with_its_record(space, tmp_path, kind, where, through):
    def recall(ctx):
        agent = space.agent("desk")
        chat = member.capability.session(ctx) if ctx else agent.session("chat")
        return render((chat if through == "session" else agent).recall("phone"))

    phone = space.agent("crm").remember('Ann\'s "private" phone is 555-0147')
    member = kind(space, "desk", lambda turns: "Noted.")
    say = quoting(kind, where, member, recall)
    await say("Hello")
    assert space.erase(phone).repair.sessions == ["chat"]
    await say("Again")
    chat = space.session("chat")
    assert "555-0147" not in repr([member.prompts[-1], chat.messages(), chat.setups()])
    assert where != "system_prompt" or member.shown().startswith("Be brief.")
    assert space.audit().ok


def test_a_user_who_says_the_same_as_a_record_does_not_quote_it(space):
    agent = space.agent("desk")
    fact = agent.remember("I am vegetarian")
    theirs = agent.remember("I live in Lyon", owner="bob")
    chat = agent.session("chat", owner="ann")
    for text, query in [
        ("I am vegetarian, so book well", "I am vegetarian, so book well"),
        ("I am vegetarian", "vegetarian"),
        ("I live in Lyon, by the river", "Lyon"),
    ]:
        assert {fact.id, theirs.id} & {found.id for found in agent.recall(query, owner="bob")}
        assert chat.add({"role": "user", "content": text}).parents == ()
    agent.recall("vegetarian")
    space.revoke(fact)
    assert chat.add({"role": "user", "content": "Still, I am vegetarian"}).state == "raw"
