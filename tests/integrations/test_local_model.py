"""The support desk with a real model, which decides for itself which tools to call."""

import re

import pytest

from rescind_schema import messages
from tests.erasure.residue import on_disk
from tests.integrations.frameworks import THREAD, LangChain, turn_with

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: A model of this size has no tool calls of its own, and picks a notation up from examples.
EXAMPLES = """\
Customer: Can you check order 52?
Agent: charges(52)
Tool: Order 52 was charged twice
Agent: refund(52)
Tool: refunded
Agent: You were charged twice, so I refunded it.
Customer: How often was I charged?
Agent: You were charged twice.

Customer: I am Bo. Please check order 8.
Agent: charges(8)
Tool: Order 8 was charged once
Agent: You were charged once, so all is well.
Customer: How often was I charged?
Agent: You were charged once.

Customer: Is order 31 right?
Agent: charges(31)
Tool: Order 31 was charged twice
Agent: refund(31)
Tool: refunded
Agent: You were charged twice, so I refunded it.

"""
SPEAKERS = {"user": "Customer", "assistant": "Agent", "tool": "Tool"}


def line(turn):
    calls = [f"{call.tool}({call.arguments['order']})" for call in messages.calls(turn)]
    return f"{SPEAKERS[messages.role(turn)]}: {' '.join(calls) or messages.text(turn)}\n"


def test_a_real_model_refunds_on_a_wrong_result_and_then_knows_better(space, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    greedy = {"do_sample": False, "max_new_tokens": 16, "eos_token_id": tokenizer.encode("\n")}
    cache = transformers.DynamicCache()

    def brain(turns):
        prompt = tokenizer(f"{EXAMPLES}{''.join(map(line, turns))}Agent:", return_tensors="pt")
        if held := cache.get_seq_length():
            cache.crop(len(tokenizer.encode(EXAMPLES.strip())) - held)
        (made,) = model.generate(**prompt, past_key_values=cache, **greedy)
        said = tokenizer.decode(made[prompt.input_ids.shape[1] :]).strip()
        print("The model says:", said)
        call = re.fullmatch(r"(\w+)\((\d+)\)", said)
        return [(call[1], {"order": int(call[2])})] if call else said

    space.tool("charges", effect="read")
    desk = LangChain(space, tmp_path, brain)
    assert "twice" in desk.say("I am Ann Quill. Please check order 17.")
    assert desk.paid == [17]

    desk.charged = "once"
    repair = space.revoke(turn_with(space, "17 was charged twice"))
    assert [space.get(action).tool for action in repair.irreversible] == ["refund"]
    assert "once" in desk.say("How often was I charged?")
    assert not any("twice" in turn.text for turn in space.session(THREAD).turns())
    assert desk.paid == [17]

    space.erase(owner="ann-quill")
    assert on_disk(tmp_path, {"name": [b"Ann Quill"]}) == set()
