"""`rescind import` on the files of other programs."""

import json
import os
import random
from collections import Counter
from datetime import UTC, datetime
from unittest import mock

import pytest

from rescind_schema import messages
from rescind_schema.errors import Invalid
from rescind_services.importers import Options, transcripts
from tests.chats import asks, call, model, result, user

ASK, DONE = "Refund the lamp for Odile", "The lamp is refunded"
NOON = datetime(2025, 6, 14, 12, tzinfo=UTC)
USE = {"type": "tool_use", "id": "c1", "name": "refund", "input": {"order": 17}}
PAID = {"type": "tool_result", "tool_use_id": "c1", "content": "paid"}


@pytest.fixture
def load(cli, tmp_path):
    """Imports some JSON, or lines of it, and returns what the command said."""

    def run(data, *flags, code=0):
        (path := tmp_path / "log.json").write_text(
            data if isinstance(data, str) else json.dumps(data)
        )
        return cli("import", path, *flags, code=code)

    return run


def spoken(space, name):
    return [(messages.role(turn.message), turn.text) for turn in space.session(name).turns()]


def deeds(space):
    return [(a.tool, a.arguments, a.outcome, a.result) for a in space.records(kind="action")]


def check_refund(space):
    """One question led to one finished refund, and to a reply."""
    (session,) = space.sessions()
    said = [each for each in spoken(space, session.name) if each[0] != "system"]
    assert [role for role, _ in said] == ["user", "assistant", "tool", "assistant"]
    assert (said[0][1], said[3][1]) == (ASK, DONE)
    assert deeds(space) == [("refund", {"order": 17}, "done", "paid")]
    (question,) = space.search("Odile")
    assert len(space.revoke(question).irreversible) == 1
    assert space.audit().violations == []
    return question


def claude_line(number, role, content, **more):
    message = {"role": role, "content": content} | ({"id": more.pop("id")} if "id" in more else {})
    time = f"2025-06-14T12:00:0{number}Z"
    return {
        "type": role,
        "uuid": f"u{number}",
        "sessionId": "s",
        "timestamp": time,
        "message": message,
    } | more


def chatgpt_tree(*said):
    nodes = {
        str(n): {
            "parent": str(n - 1) if n else None,
            "message": {"create_time": NOON.timestamp() + n, **m},
        }
        for n, m in enumerate(said)
    }
    return [{"id": "c", "mapping": nodes, "current_node": str(len(said) - 1)}]


def chatgpt(role, text, **more):
    return {"author": {"role": role}, "content": {"content_type": "text", "parts": [text]}, **more}


def observation(second, kind, **fields):
    time = f"2025-06-14T12:00:0{second}Z"
    return {"id": f"o{second}", "traceId": "t", "type": kind, "startTime": time, **fields}


def sharegpt(*said):
    return [{"conversations": [{"from": speaker, "value": value} for speaker, value in said]}]


WRITTEN = '{"name": "refund", "arguments": {"order": 17}}'
ASKED = asks(call("refund", order=17))
TIMED = {
    "Claude Code": [
        {"type": "file-history-snapshot", "snapshot": {}},
        claude_line(0, "user", ASK),
        claude_line(1, "assistant", [{"type": "thinking", "thinking": "Easy"}], id="m1"),
        claude_line(2, "assistant", [USE], id="m1"),
        claude_line(3, "user", [PAID]),
        claude_line(3, "user", [PAID]),
        claude_line(4, "assistant", [{"type": "text", "text": DONE}], id="m2"),
    ],
    "ChatGPT": chatgpt_tree(
        chatgpt("user", ASK),
        chatgpt("system", ""),
        chatgpt("assistant", '{"order": 17}', recipient="refund"),
        chatgpt("tool", ""),
        chatgpt("tool", "paid"),
        chatgpt("assistant", DONE, recipient="all"),
    ),
    "Langfuse, newest first": {
        "data": [
            observation(3, "GENERATION", input=[user(ASK), ASKED, result("paid")], output=DONE),
            observation(2, "TOOL", name="refund", input='{"order": 17}', output="paid"),
            observation(1, "SPAN", name="agent", input=ASK),
            observation(0, "GENERATION", input=json.dumps({"messages": [user(ASK)]}), output=ASKED),
        ]
    },
    "Langfuse, with no call in any generation": {
        "sessionId": "s",
        "observations": [
            observation(0, "GENERATION", input=ASK),
            observation(
                1, "TOOL", name="refund", input={"args": [], "kwargs": {"order": 17}}, output="paid"
            ),
            observation(2, "GENERATION", input=ASK, output={"choices": [{"message": model(DONE)}]}),
        ],
    },
    "timestamps in milliseconds": [
        each | {"timestamp": NOON.timestamp() * 1000}
        for each in (user(ASK), ASKED, result("paid"), model(DONE))
    ],
}
UNTIMED = {
    "ShareGPT": sharegpt(
        ("human", ASK), ("function_call", WRITTEN), ("observation", "paid"), ("gpt", DONE)
    ),
    "ShareGPT with tags": sharegpt(
        ("human", ASK),
        ("gpt", f"<tool_call>\n{WRITTEN}\n</tool_call>"),
        ("tool", "<tool_response>\npaid\n</tool_response>"),
        ("gpt", DONE),
    ),
    "SWE-agent": {
        "history": [
            user(ASK),
            ASKED,
            {"role": "tool", "content": "paid", "tool_call_ids": ["c1"]},
            model(DONE),
        ]
    },
    "AutoGen": [
        user(ASK),
        ASKED,
        {"role": "tool", "tool_responses": [result("paid")]},
        model(DONE),
    ],
    "Gemini's REST API": {
        "systemInstruction": {"parts": [{"text": "Be brief"}]},
        "contents": [
            {"role": "user", "parts": [{"text": ASK}]},
            {
                "role": "model",
                "parts": [{"functionCall": {"name": "refund", "args": {"order": 17}}}],
            },
            {
                "role": "user",
                "parts": [{"functionResponse": {"name": "refund", "response": {"output": "paid"}}}],
            },
            {"role": "model", "parts": [{"text": DONE}]},
        ],
    },
    "an old LangChain": [
        {"type": "human", "data": {"content": ASK}},
        {"type": "ai", "data": {"content": "", "additional_kwargs": ASKED}},
        {"type": "tool", "data": {"content": "paid", "tool_call_id": "c1"}},
        {"type": "ai", "data": {"content": DONE}},
    ],
}


@pytest.mark.parametrize("name", [*TIMED, *UNTIMED])
def test_each_format_gives_the_same_refund(space, load, name):
    load((TIMED | UNTIMED)[name])
    assert "Nothing new" in load((TIMED | UNTIMED)[name])
    assert (check_refund(space).created_at == NOON) == (name in TIMED)


@pytest.mark.parametrize("form", ["messages_to_dict", "model_dump", "dumps"])
def test_what_langchain_writes(space, load, form):
    lc = pytest.importorskip("langchain_core.messages")
    said = [
        lc.SystemMessage("Be brief"),
        lc.HumanMessage(ASK),
        lc.AIMessage([USE], tool_calls=[{"id": "c1", "name": "refund", "args": {"order": 17}}]),
        lc.ToolMessage("paid", tool_call_id="c1"),
        lc.AIMessageChunk(DONE),
    ]
    writers = {
        "messages_to_dict": lc.messages_to_dict,
        "model_dump": lambda said: {"messages": [each.model_dump() for each in said]},
        "dumps": pytest.importorskip("langchain_core.load").dumps,
    }
    load(writers[form](said))
    check_refund(space)


def pydantic_agent(*turns, fail=False):
    ai = pytest.importorskip("pydantic_ai")
    function_model = pytest.importorskip("pydantic_ai.models.function").FunctionModel
    parts = iter([ai.ToolCallPart("refund", {"order": 17}), *map(ai.TextPart, turns)])
    agent = ai.Agent(
        function_model(lambda *_: ai.ModelResponse([next(parts)])), system_prompt="Be brief"
    )

    @agent.tool_plain
    def refund(order: int):
        if fail:
            raise ai.ModelRetry("No such order")
        return "paid"

    return agent


def test_what_pydantic_ai_writes(space, load):
    run = pydantic_agent(DONE).run_sync(ASK)
    load(run.all_messages_json().decode())
    assert check_refund(space).created_at == run.all_messages()[0].parts[1].timestamp
    space.session("log").rebuild()
    assert spoken(space, "log") == [("system", "Be brief")]


def traced(agent, *questions, content=True):
    """Runs the agent under OpenTelemetry's SDK, and returns one line of OTLP JSON for each span."""
    sdk = pytest.importorskip("opentelemetry.sdk.trace")
    encoder = pytest.importorskip("opentelemetry.exporter.otlp.proto.common.trace_encoder")
    from google.protobuf.json_format import MessageToJson
    from pydantic_ai import InstrumentationSettings

    lines, history = [], None

    class Collector(sdk.SpanProcessor):
        def on_end(self, span):
            lines.append(MessageToJson(encoder.encode_spans([span]), indent=None))

    with mock.patch.dict(os.environ, OTEL_SDK_DISABLED="false"):
        provider = sdk.TracerProvider()
    provider.add_span_processor(Collector())
    agent.instrument = InstrumentationSettings(tracer_provider=provider, include_content=content)
    for question in questions:
        history = agent.run_sync(question, message_history=history).all_messages()
    return lines


def test_what_opentelemetry_exports_in_any_order_and_twice(space, load):
    lines = traced(pydantic_agent(DONE), ASK)
    traced_by = datetime.now(UTC)
    load("\n".join([*reversed(lines), *lines]))
    assert check_refund(space).created_at < traced_by


def test_the_traces_of_one_conversation_are_one_session(space, load):
    load(
        "\n".join(traced(pydantic_agent("Sure?", "Really?", "Done", fail=True), ASK, "Yes", "Yes"))
    )
    (session,) = space.sessions()
    assert [text for _, text in spoken(space, session.name)[-5:]] == [
        "Sure?",
        "Yes",
        "Really?",
        "Yes",
        "Done",
    ]
    assert deeds(space) == [("refund", {"order": 17}, "failed", "No such order")]


def test_traces_without_content_are_refused(load):
    lines = traced(pydantic_agent(DONE), ASK, content=False)
    assert "turn on content capture" in load("\n".join(lines), code=2)


def test_a_user_who_repeats_herself_is_kept_when_the_history_is_cut(space, load):
    same = {"input": [user("Yes")], "output": "Go on", "sessionId": "s"}
    load([observation(n, "GENERATION", **same) | {"traceId": f"t{n}"} for n in range(2)])
    assert [text for _, text in spoken(space, "s")] == ["Yes", "Go on", "Yes", "Go on"]


def test_the_public_claude_code_log(cli, space, data):
    added = cli("import", data("exports/claude-code.jsonl"), "--json")
    assert added == {"sessions": 1, "turns": 11, "actions": 2}
    edit, bash = space.records(kind="action")
    assert (edit.tool, bash.tool, bash.result.count("Alice")) == ("Edit", "Bash", 3)
    assert bash.created_at == datetime(2025, 6, 14, 10, 3, tzinfo=UTC)


def test_the_public_chatgpt_export(cli, space, data):
    cli("import", data("exports/chatgpt.json"))
    asked, answered = space.session("conv-chatgpt-2").turns()
    assert (asked.text, asked.created_at.timestamp()) == ("Explain MQTT protocol", 1700001001)
    assert answered.text.startswith("MQTT is a lightweight")
    assert len(space.session("conv-chatgpt-1").turns()) == 2


def test_a_subagent_has_its_own_session_and_half_an_emoji_is_mended(space, load):
    aside = claude_line(1, "user", "Search \ud83d", isSidechain=True, agentId="a1")
    load([claude_line(0, "user", ASK), aside])
    assert (spoken(space, "s"), spoken(space, "s/a1")) == (
        [("user", ASK)],
        [("user", "Search \ufffd")],
    )


def test_a_large_image_is_imported_once(space, load):
    image = {"type": "image", "source": {"type": "base64", "data": "QUJD" * 500_000}}
    load([user([image])])
    assert "Nothing new" in load([user([image])])
    assert space.session("log").messages() == [user([image])]


GROUP = [
    user("Price a bridge") | {"name": "Dana"},
    model("It is 90 m long") | {"name": "Surveyor"},
    user("At 90 m it costs 9,000") | {"name": "Estimator"},
    user("Thank you all") | {"name": "Dana"},
]


@pytest.mark.parametrize("data", [GROUP, {"history": GROUP}])
def test_each_peer_of_a_group_chat_is_an_agent_exposed_to_what_came_before(space, load, data):
    load(data, "--people", "Dana")
    chat = space.session("log")
    assert chat.messages() == GROUP
    assert [turn.agent for turn in chat.turns()] == [
        "assistant",
        "Surveyor",
        "Estimator",
        "assistant",
    ]
    space.revoke(chat.turns()[1])
    chat.rebuild()
    assert chat.messages() == [GROUP[0], GROUP[3]]
    assert space.audit().violations == []


def test_named_users_of_an_unnamed_assistant_are_people(space, load):
    load([GROUP[0], model("Hello"), GROUP[2]])
    assert [turn.exposures for turn in space.session("log").turns()[::2]] == [(), ()]


def otlp(**attributes):
    listed = [
        {"key": k.replace("__", "."), "value": {"stringValue": v}} for k, v in attributes.items()
    ]
    span = {"traceId": "t", "spanId": "s", "attributes": listed}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        ([{"uuid": "1", "chat_messages": []}], "a Claude.ai export"),
        ([{"run_type": "llm", "inputs": {}}], "a LangSmith run"),
        ([{"type": "response_item", "payload": {}}], "a Codex session log"),
        ([{"type": "TextMessage", "source": "user", "content": "Hi"}], "AutoGen AgentChat"),
        ([model([{"toolUse": {"name": "refund"}}])], "Bedrock"),
        ([model([{"type": "tool-call", "toolCallId": "1"}])], "Vercel AI SDK"),
        ([{"role": "user", "parts": [{"type": "text", "text": "Hi"}]}], "neither Gemini's nor"),
        ([model([{"type": "function_invocation"}])], "block of type 'function_invocation'"),
        ([{"role": "user", "text": "Hi"}], "'text' is not read"),
        ([user("Hi"), {"type": "teleport_call"}], "of type 'teleport_call'"),
        (sharegpt(("narrator", "Once")), "'from' is 'narrator'"),
        (sharegpt(("function_call", "refund(17)")), "not valid JSON"),
        ([{"mapping": {"a": {"parent": "a"}}}], "its own ancestor"),
        ([claude_line(0, "user", 17)], "message.content"),
        ([claude_line(0, "user", "Hi", timestamp="noon")], "'noon' is not a time"),
        ([claude_line(0, "user", "Hi"), claude_line(1, "USER", "Hi")], "of type 'USER'"),
        ([observation(0, "SPAN"), observation(1, "Tool")], "of type 'Tool'"),
        ([observation(0, "SPAN")], "no Langfuse observation is"),
        (otlp(http__method="GET"), "no span has gen_ai.input.messages"),
        (otlp(gen_ai__prompt__0__content="Hi"), "older gen_ai.prompt"),
        (otlp(gen_ai__input__messages='[{"role": "us'), "cut it short"),
    ],
    ids=range(21),
)
def test_what_is_not_read_is_refused_by_name(space, load, data, complaint):
    said = load(data, code=2)
    assert complaint in said and "log.json" in said
    assert list(space.sessions()) == []


def test_a_file_with_one_wrong_value_is_read_or_refused(tmp_path):
    span = otlp(gen_ai__input__messages=json.dumps(messages.say("opentelemetry", "user", ASK)))
    odd = [None, True, -1, 10**30, 1e300, "", "tool", "\ud83d", [], [[]], [None], {}, {"type": []}]
    rng, path, outcomes = random.Random(1), tmp_path / "log.json", Counter()
    for sound in [*TIMED.values(), *UNTIMED.values(), GROUP, span] * 100:
        holder = data = json.loads(json.dumps(sound))
        while True:
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (holder[key] and isinstance(holder[key], dict | list) and rng.random() < 0.8):
                break
            holder = holder[key]
        holder[key] = rng.choice(odd)
        path.write_text(json.dumps(data))
        try:
            outcomes["read"] += bool(list(transcripts._read([path], Options(), Counter())))
        except Invalid as error:
            assert "log.json" in str(error)
            outcomes["refused"] += 1
    assert min(outcomes["read"], outcomes["refused"]) > 100
