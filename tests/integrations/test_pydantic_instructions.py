"""Instructions that quote the history are worked out again for each prompt of a rebuild."""

import re

import pytest
from pydantic_ai import Agent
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
    # A time or a random id may have those digits too.
    stored = re.sub(
        r'"(\w*timestamp|run_id|tool_call_id)":"[^"]*"', "", result.all_messages_json().decode()
    )
    assert "4821" not in str([given, stored])
