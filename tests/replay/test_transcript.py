import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rescind_schema.messages import calls, say
from rescind_services.replay.backend import CannotGenerate
from rescind_services.replay.fitting import calls_as_text
from rescind_services.replay.model import Model
from rescind_services.replay.transcript import as_chat
from tests.replay import tiny

FUNCTION = {"name": "weather", "arguments": '{"city": "Oslo"}'}
CHAT = [
    {"role": "user", "content": "Weather?"},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": FUNCTION}]},
    {"role": "tool", "tool_call_id": "1", "name": "weather", "content": "Snow"},
]
ANTHROPIC = [
    {"role": "user", "content": [{"type": "text", "text": "Weather?"}]},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "I should look."},
            {"type": "tool_use", "id": "1", "name": "weather", "input": {"city": "Oslo"}},
        ],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "Snow"}]},
]
RESPONSES = [
    {"role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "call_id": "1", **FUNCTION},
    {"type": "function_call_output", "call_id": "1", "output": "Snow"},
]
LANGCHAIN = [
    {"type": "human", "data": {"content": "Weather?"}},
    *say("langchain", "assistant", "", calls(CHAT[1])),
    {"type": "tool", "data": {"content": "Snow", "tool_call_id": "1"}},
]


@pytest.mark.parametrize("messages", [CHAT, ANTHROPIC, RESPONSES, LANGCHAIN])
def test_every_dialect_reads_the_same(messages):
    assert calls_as_text(as_chat(messages)) == [
        {"role": "user", "content": "Weather?"},
        {
            "role": "assistant",
            "content": '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n'
            "</tool_call>",
        },
        {"role": "tool", "content": "Snow"},
    ]


def test_an_image_is_named_and_not_spelled_out():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    message = {"role": "user", "content": [{"type": "text", "text": "Look"}, image]}
    assert as_chat([message]) == [{"role": "user", "content": "Look\n[image_url]"}]


def test_a_template_that_knows_tools_gets_them_as_objects(tmp_path):
    template = (
        "{{ tools[0].function.name }}{% for m in messages %}{% for c in m.tool_calls %}"
        " {{ c.function.arguments.city }}{% endfor %}{% endfor %}"
    )
    model = Model(tiny.save("llama", tmp_path, template))
    tokens = model.template.prompt(ANTHROPIC, tools=[{"name": "weather"}])
    assert model.template.message(tokens, [])["content"] == "weather Oslo"


def test_a_template_that_refuses_is_reported(tmp_path):
    model = Model(tiny.save("llama", tmp_path, "{{ raise_exception(messages[0].content) }}"))
    with pytest.raises(CannotGenerate, match="template refuses") as caught:
        model.template.prompt(CHAT)
    assert "Weather" not in str(caught.value)


FIELDS = st.sampled_from(["type", "text", "content", "tool_calls", "function", "name", "input"])
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["tool_use", "tool_result", "text", "\ud83d", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(["user", "assistant", "tool"]), st.dictionaries(FIELDS, JSON))
def test_any_stored_message_has_tokens(tiny_model, role, fields):
    message = json.loads(json.dumps({**fields, "role": role}))
    assert tiny_model.template.prompt([CHAT[0], message])
