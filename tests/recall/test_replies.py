"""Every use of a model reads its reply in the same way."""

import pytest
from langchain_core.messages import AIMessage

from rescind.models import words_of

SHAPES = {
    "chat": lambda text: {"role": "assistant", "content": text},
    "thinking": lambda text: {"role": "assistant", "content": f"<think>No.</think>\n{text}"},
    "opened by the template": lambda text: {"content": f"No.</think>{text}"},
    "responses": lambda text: [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "No."}]},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        },
    ],
    "anthropic": lambda text: {
        "role": "assistant",
        "content": [{"type": "thinking", "thinking": "No."}, {"type": "text", "text": text}],
    },
    "gemini": lambda text: {"role": "model", "parts": [{"text": text}]},
    "langchain": AIMessage,
    "text": str,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_words_of_a_reply_are_the_same_in_every_shape(shape):
    assert words_of(SHAPES[shape]("Yes")) == "Yes"


def test_a_thought_that_was_cut_off_says_nothing_and_a_mention_of_one_stays():
    assert words_of({"role": "assistant", "content": "<think>Yes, so"}) == ""
    assert words_of("Write <think> and </think>.") == "Write <think> and </think>."
