"""Each family's real chat template, from the packages that .ci/run fetches."""

import datetime
import os
import re
import subprocess
import sys
from functools import cache

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from benchmarks.forgetting.conversing import system, user
from rescind_schema.messages import calls
from rescind_services.replay import template as templates
from rescind_services.replay.backend import CannotGenerate, Decoding
from rescind_services.replay.template import Template
from tests.chats import asks, call, model, result
from tests.replay.conftest import CACHE

PACKAGES = CACHE / "templates"
MISTRAL = """
import sys
from mistral_common.integrations.chat_templates import template_generator as made
for version in ("v3", "v11", "v13"):
    config = made.TemplateConfig(made.TokenizerVersion(version), spm=version == "v3")
    print(made.build_chat_template(config), end="\\0")
"""
WITH_TOOLS = ["llama3_1", "llama3_2", "qwen2_5", "qwen3", "gptoss"]
WITH_TOOLS += ["mistral-v3", "mistral-v11", "mistral-v13"]
FAMILIES = [*WITH_TOOLS, "llama3", "gemma3", "mistral", "mistral_v3"]
SPECIAL = r"<\|\w+\|>|\[/?[A-Z_]+\]|<\w+_of_turn>"
END = r"(<\|(eot_id|im_end|call|return)\|>|</s>)\s*$"
TOOLS = [{"name": "weather", "input_schema": {"type": "object", "properties": {"city": {}}}}]
#: What a rebuild can leave: no alternation, a memory half way, two calls at once, and foreign ids.
AWKWARD = [
    system("said_rules"),
    model("said_greeting"),
    user("said_first"),
    user("said_second"),
    asks(call("weather", "toolu_01A", city="said_oslo"), call("weather", "c2", city="said_rome")),
    result("said_snow", "toolu_01A"),
    result("said_sun", "c2"),
    user("said_aside"),
    model("said_answer"),
    system("said_memory"),
    user("said_last"),
]


@cache
def mistral_templates():
    environment = os.environ | {"PYTHONPATH": str(PACKAGES)}
    made = subprocess.check_output([sys.executable, "-c", MISTRAL], env=environment, text=True)
    return dict(zip(("mistral-v3", "mistral-v11", "mistral-v13"), made.split("\0"), strict=False))


@cache
def tokenizer_of(family):
    """Its vocabulary is bytes and the template's own special tokens."""
    if not PACKAGES.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(".ci/run fetches the templates")
    path = PACKAGES / f"trl/chat_templates/{family}.jinja"
    source = path.read_text("utf-8") if path.exists() else mistral_templates()[family]
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({symbol: n for n, symbol in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(sorted(set(re.findall(SPECIAL, source))))
    return PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=source
    )


def shown(family, messages, tools=(), decoding=None):
    tokenizer = tokenizer_of(family)
    return tokenizer.decode(Template(tokenizer).prompt(messages, tools, decoding))


def read(family, text):
    tokenizer = tokenizer_of(family)
    return Template(tokenizer).message(tokenizer.encode(text, add_special_tokens=False), [])


def as_the_model_writes(family, **turn):
    """A turn in the notation that the family's own template gives it."""
    render, asked = tokenizer_of(family).apply_chat_template, [user("Hi")]
    prompt = render(asked, add_generation_prompt=True, tokenize=False)
    whole = render([*asked, {"role": "assistant", "content": "", **turn}], tokenize=False)
    assert whole.startswith(prompt)
    return re.sub(END, "", whole.removeprefix(prompt))


@pytest.mark.parametrize("family", FAMILIES)
def test_an_awkward_session_is_shown_whole(family):
    text = shown(family, AWKWARD, TOOLS)
    assert sorted(re.findall(r"said_\w+", text)) == sorted(re.findall(r"said_\w+", str(AWKWARD)))
    assert text.index("said_oslo") < text.index("said_snow") < text.index("said_answer")
    assert text.count("weather") >= 3


@pytest.mark.parametrize("family", ["llama3_1", "mistral-v3", "gemma3", "gptoss"])
def test_without_fixes_that_session_is_refused_or_loses_turns(family, monkeypatch):
    monkeypatch.setattr(templates, "fixes_for", lambda render, knows_tools: [])
    try:
        text = shown(family, AWKWARD, TOOLS)
    except CannotGenerate:
        text = ""
    assert "said_memory" not in text


@pytest.mark.parametrize("family", FAMILIES)
def test_a_session_that_needs_no_fix_is_rendered_as_transformers_would(family):
    plain = [user("Hi"), model("Hello"), user("Bye")]
    render = tokenizer_of(family).apply_chat_template
    assert shown(family, plain) == render(plain, add_generation_prompt=True, tokenize=False)


@pytest.mark.parametrize("family", WITH_TOOLS)
def test_a_call_in_the_familys_notation_is_read_as_one(family):
    arguments = {"city": 'Tromsø "N"; [1]', "days": {"from": 1}}
    function = {"name": "weather", "arguments": arguments}
    made = {"id": "a1b2c3d4e", "type": "function", "function": function}
    message = read(family, as_the_model_writes(family, tool_calls=[made]))
    assert [(each.tool, each.arguments) for each in calls(message)] == [("weather", arguments)]
    assert message["content"] is None
    assert "snow" in shown(family, [user("Hi"), message, result("snow", calls(message)[0].id)])


@pytest.mark.parametrize(
    ("family", "field"), [("qwen3", "reasoning_content"), ("gptoss", "thinking")]
)
def test_thinking_stays_out_of_the_content(family, field):
    text = as_the_model_writes(family, content="It snows.", **{field: "The code is 4821."})
    assert read(family, text) == model("It snows.")
    assert read(family, text[: text.index("4821") + 4]) == model("")


@pytest.mark.parametrize(
    ("family", "text", "words", "tools"),
    [
        ("llama3_1", '<|python_tag|>{"name": "a", "parameters": {}}', None, ["a"]),
        (
            "llama3_1",
            '{"name":"a","parameters":{}}; {"name":"b","parameters":{}}',
            None,
            ["a", "b"],
        ),
        ("llama3_1", '{"name": "Mia"}', '{"name": "Mia"}', []),
        ("mistral-v13", "[THINK]Hm[/THINK]Wait.[TOOL_CALLS]a[ARGS]{}", "Wait.", ["a"]),
        ("mistral-v13", "[TOOL_CALLS]a[ARGS]{}[TOOL_CALLS]b[ARGS]{}", None, ["a", "b"]),
        (
            "gptoss",
            "<|channel|>commentary to=functions.a <|constrain|>json<|message|>{}",
            None,
            ["a"],
        ),
        ("gemma3", 'Wait.\n<tool_call>\n{"name": "a"}\n</tool_call>', "Wait.", ["a"]),
        ("qwen3", '<think><tool_call>{"name": "a"}</tool_call></think>No.', "No.", []),
        *(
            ("qwen3", *[f"<tool_call>{inside}</tool_call>"] * 2, [])
            for inside in ("{", "[]", '{"name": 3}', '{"name": "f", "arguments": 3}')
        ),
    ],
)
def test_other_things_that_models_write(family, text, words, tools):
    message = read(family, text)
    assert (message["content"], [each.tool for each in calls(message)]) == (words, tools)


@pytest.mark.parametrize(("family", "day"), [("llama3_2", "02 Jan 2020"), ("gptoss", "2020-01-02")])
def test_the_template_sees_the_recorded_date(family, day):
    assert day in shown(family, [user("Hi")], decoding=Decoding(date=datetime.date(2020, 1, 2)))


def test_only_the_switches_for_thinking_reach_the_template():
    options = {"chat_template_kwargs": {"enable_thinking": False, "chat_template": "mine"}}
    assert shown("qwen3", [user("Hi")], decoding=Decoding(options=options)).endswith("</think>\n\n")
