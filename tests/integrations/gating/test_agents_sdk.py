"""Each way in which the Agents SDK runs a tool or changes a call."""

import asyncio
import json
import sys

import agents
import pytest
from agents import Agent, AgentHooks, Runner, RunState, function_tool, handoff
from agents.mcp import MCPServer, MCPServerStdio, MCPUtil
from agents.sandbox import SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Capability
from agents.sandbox.sandboxes import UnixLocalSandboxClient
from agents.sandbox.snapshot import NoopSnapshotSpec
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from mcp import types
from openai.types import responses

import rescind
from rescind.openai_agents import Session
from tests.integrations.gating.harness import ASK, Bank, Ways, check, check_fails_closed

ways = Ways()


class App:
    def __init__(self, bank, agent, *, prepare=None, **options):
        self.session = Session(bank.space.agent("assistant").session(bank.thread))
        self.agent = (prepare or Session.bind)(self.session, agent)
        self.options = {"session": self.session, **options}

    def run(self, mode, given=ASK):
        """The state of a run that was interrupted, as a string."""

        async def streamed():
            result = Runner.run_streamed(self.agent, given, **self.options)
            assert [event async for event in result.stream_events()]
            return result

        if mode == "sync":
            result = Runner.run_sync(self.agent, given, **self.options)
        else:
            run = streamed() if mode == "stream" else Runner.run(self.agent, given, **self.options)
            result = asyncio.run(run)
        assert all(map(self.session.request_of, result.interruptions))
        return result.to_state().to_string() if result.interruptions else None

    def resume(self, mode, paused):
        state = asyncio.run(RunState.from_string(self.agent, paused))
        state.approve(*state.get_interruptions())
        assert self.run(mode, state) is None


class Scripted(ScriptedModel):
    async def stream_response(self, *given, **options):
        """The SDK's own cannot stream the calls of shells and custom tools."""
        output = (await self.get_response(*given, **options)).output
        whole = responses.Response.construct(id="r", output=output, status="completed")
        yield responses.ResponseCompletedEvent(
            type="response.completed", response=whole, sequence_number=0
        )


def model(bank, tool="refund", arguments=None, item=None):
    def respond(request):
        given = [each for each in request.input if '{"assistant"' not in str(each.get("output"))]
        if (call := bank.think([each for each in given if "arguments" not in each])) is None:
            return [assistant_message("Done.")]
        call_id, _, usd = call
        return [item(call_id) if item else function_call(tool, arguments or usd, call_id=call_id)]

    return Scripted([ModelStep.respond(respond)] * 9)


def billing(bank, name="billing", kind=Agent, **options):
    options = {"model": model(bank), "tools": [function_tool(bank.refund)], **options}
    return kind(name, **options)


def over(bank, helper, name="boss", **options):
    """An agent that has another as its tool."""
    tool = helper.as_tool(helper.name, "Helps.", **options)
    return Agent(name, model=model(bank, helper.name, {"input": "Refund"}), tools=[tool])


def before(bank, hand_off):
    return Agent("triage", model=model(bank, "transfer_to_billing", "{}"), handoffs=[hand_off])


class Server(MCPServer):
    name = "bank"

    def __init__(self, bank):
        super().__init__()
        self.bank = bank

    async def list_tools(self, run_context=None, agent=None):
        return [types.Tool(name="refund", input_schema={"type": "object"})]

    async def call_tool(self, tool_name, arguments, meta=None):
        said = types.TextContent(type="text", text=self.bank.refund(**arguments))
        return types.CallToolResult(content=[said])

    connect = cleanup = list_prompts = get_prompt = None


@ways.add
def a_function(bank):
    return App(bank, billing(bank))


@ways.add
def a_coroutine_with_a_timeout(bank):
    async def refund(usd: int) -> str:
        return bank.refund(usd)

    return App(bank, billing(bank, tools=[function_tool(refund, timeout=60)]))


@ways.add
def one_tool_gated_alone(bank):
    def gate(session, agent):
        return agent.clone(tools=list(map(session.gate, agent.tools)))

    return App(bank, billing(bank), prepare=gate)


@ways.add
def a_tool_added_after_binding(bank):
    app = App(bank, billing(bank, tools=[]))
    app.agent.tools.append(function_tool(bank.refund))
    return app


@ways.add
def a_clone_with_other_handoffs_and_hooks(bank):
    app = App(bank, Agent("triage"))
    triage = before(bank, billing(bank))
    app.agent = app.agent.clone(model=triage.model, handoffs=triage.handoffs, hooks=AgentHooks())
    asyncio.run(app.agent.get_all_tools(agents.RunContextWrapper(None)))
    return app


@ways.add
def an_agent_that_was_bound_to_another_session(bank):
    other = Session(bank.space.agent("assistant").session("other"))
    return App(bank, other.bind(over(bank, billing(bank))))


@ways.add(tool="bank.refund")
def a_tool_in_a_namespace(bank):
    def item(call_id):
        return function_call("refund", {"usd": 900}, call_id=call_id, namespace="bank")

    tools = agents.tool_namespace(name="bank", description="A bank.", tools=billing(bank).tools)
    return App(bank, billing(bank, model=model(bank, item=item), tools=tools))


@ways.add(runs={"usd": 880}, pauses=False)
def a_hook_that_changes_the_arguments(bank):
    class ToLocalCurrency(AgentHooks):
        async def on_tool_start(self, context, agent, tool):
            context.tool_call.arguments = json.dumps({"usd": 880})

    asking = model(bank, arguments={"usd": 80})
    return App(bank, billing(bank, model=asking, hooks=ToLocalCurrency()))


@ways.add
def guardrails_around_the_tool(bank):
    output = agents.ToolGuardrailFunctionOutput
    tool = function_tool(
        bank.refund,
        tool_input_guardrails=[agents.tool_input_guardrail(lambda data: output.allow())],
        tool_output_guardrails=[agents.tool_output_guardrail(lambda _: output.reject_content("-"))],
    )
    return App(bank, billing(bank, tools=[tool]))


@ways.add
def a_handoff_to_an_agent(bank):
    return App(bank, before(bank, billing(bank)))


@ways.add
def a_handoff_object(bank):
    return App(bank, before(bank, handoff(billing(bank), on_handoff=lambda run: None)))


@ways.add
def as_tool(bank):
    return App(bank, over(bank, billing(bank)))


@ways.add
def as_tool_that_streams(bank):
    return App(bank, over(bank, billing(bank), on_stream=lambda event: None))


@ways.add
def as_tool_two_levels_down_and_after_a_handoff(bank):
    return App(bank, over(bank, over(bank, before(bank, billing(bank)), "middle")))


@ways.add
def as_tool_with_a_session_of_its_own(bank):
    own = Session(bank.space.agent("assistant").session(f"{bank.thread}/billing"))
    return App(bank, over(bank, billing(bank), session=own))


@ways.add
def an_mcp_server(bank):
    return App(bank, billing(bank, tools=[], mcp_servers=[Server(bank)]))


@ways.add
def an_mcp_tool_that_was_fetched_before(bank):
    bank.server = server = Server(bank)
    tool = MCPUtil.to_function_tool(*asyncio.run(server.list_tools()), server, False)
    policy = {"tool_needs_approval": lambda run, server, tool: False}
    return App(bank, billing(bank, tools=[tool], mcp_config=policy))


@ways.add
def a_tool_of_a_sandbox(bank):
    class Banking(Capability):
        type: str = "banking"

        def tools(self):
            return [function_tool(bank.refund)]

    agent = billing(bank, kind=SandboxAgent, tools=[], capabilities=[Banking()])
    sandbox = SandboxRunConfig(client=UnixLocalSandboxClient(), snapshot=NoopSnapshotSpec())
    return App(bank, agent, run_config=agents.RunConfig(sandbox=sandbox))


@ways.add(runs={"input": "900 USD"})
def a_custom_tool(bank):
    def item(call_id):
        return responses.ResponseCustomToolCall(
            type="custom_tool_call", name="refund", call_id=call_id, input="900 USD"
        )

    tool = agents.CustomTool("refund", "", lambda run, text: bank.paid.append({"input": text}))
    return App(bank, billing(bank, model=model(bank, item=item), tools=[tool]))


@ways.add(tool="shell", runs={"commands": ["refund"]})
def a_shell(bank):
    def item(call_id):
        action = {"commands": ["refund"]}
        return responses.ResponseFunctionShellToolCall(
            type="shell_call", id="s", call_id=call_id, action=action, status="completed"
        )

    def execute(request):
        bank.paid.append({"commands": request.data.action.commands})
        return "refunded"

    return App(bank, billing(bank, model=model(bank, item=item), tools=[agents.ShellTool(execute)]))


@ways.add(tool="local_shell", runs={"command": ["refund"], "env": {}, "type": "exec"}, pauses=False)
def a_local_shell(bank):
    def item(call_id):
        action = {"command": ["refund"], "env": {}, "type": "exec"}
        return responses.response_output_item.LocalShellCall(
            type="local_shell_call", id="s", call_id=call_id, action=action, status="completed"
        )

    def execute(request):
        bank.paid.append(request.data.action.model_dump(exclude_none=True))
        return "refunded"

    tools = [agents.LocalShellTool(execute)]
    return App(bank, billing(bank, model=model(bank, item=item), tools=tools))


@ways.add(tool="apply_patch", runs={"type": "delete_file", "path": "debts"})
def a_patch(bank):
    def item(call_id):
        operation = {"type": "delete_file", "path": "debts"}
        return responses.ResponseApplyPatchToolCall(
            type="apply_patch_call",
            id="p",
            call_id=call_id,
            operation=operation,
            status="completed",
        )

    class Editor:
        def delete_file(self, operation):
            bank.paid.append({"type": operation.type, "path": operation.path})
            return "deleted"

    tools = [agents.ApplyPatchTool(Editor())]
    return App(bank, billing(bank, model=model(bank, item=item), tools=tools))


@ways.everywhere()
def test_what_ran_is_what_was_judged_and_recorded(request, way, mode, through):
    check(request, way, mode, through)


Screen = type("Screen", (agents.Computer,), dict.fromkeys(agents.Computer.__abstractmethods__))
HOSTED = {
    "web_search": agents.WebSearchTool(),
    "file_search": agents.FileSearchTool(["store"]),
    "code_interpreter": agents.CodeInterpreterTool({"type": "code_interpreter", "container": "c"}),
    "image_generation": agents.ImageGenerationTool({"type": "image_generation"}),
    "shell": agents.ShellTool(environment={"type": "container_auto"}),
    "crm": agents.HostedMCPTool({"type": "mcp", "server_label": "crm"}),
    "find": agents.HostedMCPTool({"type": "mcp", "server_label": "crm", "allowed_tools": ["find"]}),
    "computer": agents.ComputerTool(Screen()),
}


@pytest.mark.parametrize("name", HOSTED)
def test_a_tool_that_cannot_be_gated_has_to_be_a_read(space, name):
    check_fails_closed(
        space, lambda bank: App(bank, billing(bank, tools=[HOSTED[name]], model=idle(bank))), name
    )


def idle(bank):
    def respond(request):
        bank.think(request.input)
        return [assistant_message("Hello.")]

    return ScriptedModel([ModelStep.respond(respond)])


@pytest.mark.parametrize("where", ["after a handoff", "in a tool"])
def test_such_a_tool_further_down_stops_the_run_before_it_starts(space, where):
    def build(bank):
        agent = billing(bank, tools=[HOSTED["web_search"]], model=idle(bank))
        return App(bank, over(bank, agent) if where == "in a tool" else before(bank, agent))

    check_fails_closed(space, build, "web_search")


def test_a_handoff_that_is_declared_as_a_deed_is_refused(space):
    space.tool("transfer_to_billing", approve_when={})
    bank = Bank(space, "chat")
    with pytest.raises(rescind.Invalid):
        App(bank, before(bank, billing(bank))).run("async")
    assert bank.asked == 0


def test_an_agent_in_a_tool_that_cannot_be_bound_is_refused(space):
    bank = Bank(space, "chat")
    wrapped = over(bank, billing(bank))
    invoke = wrapped.tools[0].on_invoke_tool
    wrapped.tools[0].on_invoke_tool = lambda *given: invoke(*given)
    histories = [{"session": agents.SQLiteSession("own")}, {"conversation_id": "kept"}]
    for agent in (wrapped, *(over(bank, billing(bank), **history) for history in histories)):
        with pytest.raises(rescind.Invalid):
            App(bank, agent)


@pytest.mark.parametrize("way", [a_function, an_mcp_server, a_tool_of_a_sandbox, as_tool])
def test_an_agent_that_is_not_bound_is_refused_before_its_model_is_asked(space, monkeypatch, way):
    monkeypatch.setattr(Session, "bind", lambda session, agent: agent)
    with pytest.raises(rescind.Invalid, match=r"session\.bind\(agent\)"):
        way(bank := Bank(space, "chat")).run("async")
    assert (bank.asked, bank.paid) == (0, [])


SERVER = """
import sys
from mcp.server import MCPServer
server = MCPServer("bank")
@server.tool()
def refund(usd: int) -> str:
    with open(sys.argv[1], "a") as paid:
        return str(paid.write(str(usd)))
server.run()
"""


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_real_mcp_server_runs_a_tool_only_once_it_is_approved(space, tmp_path):
    space.tool("refund", approve_when={})
    bank, paid = Bank(space, "chat"), tmp_path / "paid"
    command = {"command": sys.executable, "args": ["-c", SERVER, str(paid)]}
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
        app = App(bank, billing(bank, tools=[], mcp_servers=[server]))
        state = (await Runner.run(app.agent, ASK, session=app.session)).to_state()
        assert not paid.exists()
        space.approve(*space.pending().approvals, by="dana")
        state.approve(*state.get_interruptions())
        await Runner.run(app.agent, state, session=app.session)
    assert paid.read_text() == "900"
    assert [action.outcome for action in space.records(kind="action")] == ["withheld", "done"]
