"""Instructions and state that quote the history are worked out again in a rebuild."""

import re

import pytest
from pydantic_ai import Agent, RunContext
from pydantic_ai.capabilities import Capability as Bundle
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import (
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from rescind.pydantic_ai import Capability
from rescind_schema import messages
from tests.integrations.crew import PydanticAi
from tests.integrations.test_kept_histories import SECRET, telltale

pytestmark = pytest.mark.anyio


async def run(agent, text, **options):
    return await agent.run(text, **options)


async def run_stream(agent, text, **options):
    async with agent.run_stream(text, **options) as result:
        await result.get_output()
        return result


async def stream_each_node(agent, text, **options):
    async with agent.iter(text, **options) as steps:
        async for node in steps:
            if Agent.is_model_request_node(node):
                async with node.stream(steps.ctx) as events:
                    assert [event async for event in events]
    return steps.result


@pytest.mark.parametrize("way", [run, run_stream, stream_each_node])
@pytest.mark.parametrize("during_a_tool", [False, True])
async def test_no_model_is_given_instructions_from_the_old_history(space, way, during_a_tool):
    def customer(number: int) -> str:
        """Look a customer up."""
        if wrong:
            space.revoke(wrong.pop())
            del given[:]
        return "Found"

    def recap(ctx):
        return " ".join(messages.text(messages.as_dict(message)) for message in ctx.messages)

    def respond(history, info):
        given.append(info.instructions)
        return scripted.function(history, info)

    async def stream(history, info):
        (part,) = respond(history, info).parts
        is_call = part.part_kind == "tool-call"
        yield (
            {0: DeltaToolCall(part.tool_name, part.args_as_json_str())} if is_call else part.content
        )

    space.tool("customer", effect="read")
    scripted, given, history = PydanticAi(space, "desk", telltale).agent().model, [], []
    model = FunctionModel(respond, stream_function=stream)
    agent = Agent(model, tools=[customer], instructions=recap, capabilities=[Capability(space)])
    for text in ("Question 1: hello", SECRET, "Question 2: hello"):
        result = await way(agent, text, conversation_id="chat", message_history=history)
        history = result.all_messages()
    wrong = [turn for turn in space.records(kind="turn") if turn.text == SECRET]
    assert during_a_tool or customer(7)
    result = await way(
        agent, "Question 3: look me up", conversation_id="chat", message_history=history
    )
    before = "Question 1: hello Answer 1 is Question 2: hello"
    assert given[:2] == [before, f"{before} Answer 2 is Question 3: look me up"]
    assert "4821" not in str(given) + timeless(result.all_messages_json().decode())


def timeless(text):
    """A time, a hash or a random id may have the secret's digits too."""
    return re.sub(r"""(timestamp|_id|hash|digests?)['"]: ?(['"][^'"]*|{[^}]*)""", "", text)


def codes(ctx):
    said = (p.content for m in ctx.messages for p in m.parts if p.part_kind == "user-prompt")
    return f"Codes known: {re.findall(r'code is (.+)', chr(10).join(map(str, said)))}"


def state(authority):
    bundle = Bundle(id="codes")
    bundle.state(key="codes", authority=authority)(codes)
    return bundle


def adding(part):
    def process(ctx: RunContext, history):
        history[-1].parts = [*history[-1].parts, part(codes(ctx))]
        return history

    return ProcessHistory(process)


def rewriting(ctx: RunContext, history):
    for part in history[-1].parts:
        if part.part_kind == "user-prompt" and "Codes" not in part.content:
            part.content += f"\n{codes(ctx)}"
    return history


WAYS_TO_QUOTE = {
    "state": lambda: state("operator"),
    "the user's state": lambda: state("user"),
    "deferred": lambda: Bundle(
        id="codes", description="Codes", instructions=codes, defer_loading=True
    ),
    "lowered": lambda: Bundle(id="codes", instructions=codes).with_authority("user"),
    "a processor's prompt": lambda: adding(UserPromptPart),
    "a processor's system prompt": lambda: adding(SystemPromptPart),
    "a rewritten prompt": lambda: ProcessHistory(rewriting),
    "a dynamic system prompt": lambda: Bundle(id="codes"),
}


@pytest.mark.parametrize("way", WAYS_TO_QUOTE)
@pytest.mark.parametrize("told", [0, 1])
@pytest.mark.parametrize("during_a_tool", [False, True])
@pytest.mark.parametrize("how", ["revoke", "erase"])
def test_what_the_agent_makes_of_its_history_is_made_again(space, way, told, during_a_tool, how):
    def customer(number: int) -> str:
        """Look a customer up."""
        if wrong:
            getattr(space, how)(wrong.pop())
            del given[:]
        return "Found"

    def respond(history, info):
        parts = [part for message in history for part in message.parts]
        given.append(str([info.instructions, *(getattr(part, "content", "") for part in parts)]))
        called = {part.tool_name for part in parts if part.part_kind == "tool-call"}
        if way == "deferred" and "Question 1" in given[-1] and "load_capability" not in called:
            return ModelResponse([ToolCallPart("load_capability", {"id": "codes"})])
        if "look me up" in given[-1] and "customer" not in called:
            return ModelResponse([ToolCallPart("customer", {"number": 7})])
        return ModelResponse([TextPart("Fine.")])

    space.tool("customer", effect="read")
    given, history, asked = [], [], ["Question 1: hello", "Question 2: hello"]
    capabilities = [Capability(space), WAYS_TO_QUOTE[way]()]
    agent = Agent(FunctionModel(respond), tools=[customer], capabilities=capabilities)
    if way == "a dynamic system prompt":
        agent.system_prompt(dynamic=True)(codes)
    for text in (*asked[:told], SECRET, *asked[told:]):
        history = agent.run_sync(text, conversation_id="chat", message_history=history)
        history = history.all_messages()
    assert re.search(r"Codes known: ..?'4821", given[-1])
    wrong = [turn for turn in space.records(kind="turn") if turn.text == SECRET]
    assert during_a_tool or customer(7)
    result = agent.run_sync("Now look me up", conversation_id="chat", message_history=history)
    assert "4821" not in str(given) + timeless(result.all_messages_json().decode())
    assert all(text in given[-1] for text in (*asked, "Found"))
    assert "Codes known: []" in given[-2 if way == "a rewritten prompt" else -1]
    history += result.new_messages()  # The application only appends, and still has the secret.
    agent.run_sync("Question 4: hello", conversation_id="chat", message_history=history)
    assert "4821" not in str(given)
    assert all(text in given[-1] for text in asked)
    assert given[-1].count("Fine.") == 3
    assert how == "revoke" or "4821" not in timeless(str([r.message for r in space.records()]))
    assert space.audit().ok
