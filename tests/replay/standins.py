"""A strict stand-in for each provider. It refuses what that provider's documented rules refuse.

They read the raw JSON, and share no code with Rescind. None has been compared with a live API.
Each model calls the tool `look` when the user's last words begin with "Look", and else replies.
"""

import base64
import hashlib
import json
from itertools import count, pairwise

from tests.replay.providers import claude, completion, listing, output_text, refusal, response

TOOL = {"name": "look", "description": "", "parameters": {"type": "object", "properties": {}}}
_NUMBERS = count()


class Broken(Exception):
    pass


def need(holds, rule):
    if not holds:
        raise Broken(rule)


class Provider:
    """Called with a request. `broken` collects the rules that requests have broken."""

    def __init__(self):
        self.broken, self.issued = [], set()

    def __call__(self, asked):
        if asked.body is None:
            return listing(self.model)
        try:
            return self.answer(asked.path, asked.body)
        except Broken as rule:
            self.broken.append(str(rule))
            return refusal(400, str(rule))

    def issue(self):
        self.issued.add(token := base64.b64encode(b"sig%09d" % next(_NUMBERS)).decode())
        return token


def wants_a_look(last):
    return '"Look' in json.dumps(last)


class Claude(Provider):
    model = "claude-opus-5-6"

    def answer(self, path, body):
        turns, owed, ids = body["messages"], [], []
        # The Messages API reference: the fields of a message, and who speaks first.
        need(all(turn.keys() == {"role", "content"} for turn in turns), "extra inputs")
        need(all(turn["content"] for turn in turns), "content must be non-empty")
        need(turns[0]["role"] == "user", "the first message must use the user role")
        # anthropic/types/message_create_params.py, and "Prefill not supported" among its errors.
        need(turns[-1]["role"] == "user", "this model does not support prefill")
        for at, turn in enumerate(turns):
            blocks = turn["content"] if isinstance(turn["content"], list) else []
            # "How to implement tool use": the results come first in the very next message.
            results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            first = [block.get("tool_use_id") for block in blocks[: len(owed)]]
            need(set(owed) == set(results) == set(first), "tool_use without its tool_result")
            ids += (owed := [block["id"] for block in blocks if block["type"] == "tool_use"])
            # `anthropic_binds_thinking_blocks` in pydantic_ai/profiles/anthropic.py.
            signatures = {block["signature"] for block in blocks if block["type"] == "thinking"}
            need(
                signatures <= {self.seal(body, at)}, "thinking is bound to a different conversation"
            )
        need(len(ids) == len(set(ids)), "tool_use ids must be unique")
        thought = {"type": "thinking", "thinking": "Hm.", "signature": self.seal(body, len(turns))}
        if not wants_a_look(turns[-1]):
            return claude(thought, {"type": "text", "text": f"Said {next(_NUMBERS)}."})
        use = {"type": "tool_use", "id": f"toolu_{next(_NUMBERS)}", "name": "look", "input": {}}
        return claude(thought, use, ended="tool_use")

    def seal(self, body, at):
        prefix = [body.get("system"), body.get("tools"), body["messages"][:at]]
        return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()


class GPT(Provider):
    model = "gpt-5.6"

    def __init__(self):
        super().__init__()
        self.led_to = {}

    def answer(self, path, body):
        if path.endswith("/chat/completions"):
            # `openai_chat_function_tools_require_reasoning_off` in pydantic_ai/profiles/openai.py.
            unthinking = not body.get("tools") or body.get("reasoning_effort") == "none"
            need(unthinking, "function tools with reasoning are not supported: use /v1/responses")
            return completion("Said.")
        items, owed = body["input"], set()
        for before, item in pairwise([{}, *items, {}]):
            # openai/types/responses/response_input_item_param.py: no item has these fields.
            need(not item.keys() & {"provider_data", "tool_calls", "tool_call_id"}, "unknown field")
            need(item.get("id", "rs_").startswith(("rs_", "msg_", "fc_")), "invalid id")
            # The reasoning guide: reasoning is passed back directly before the item that it led to,
            # and with `store: false` only as `encrypted_content`.
            if before.get("type") == "reasoning" or item.get("id") in self.led_to.values():
                need(self.led_to.get(before.get("id")) == item.get("id", 0), "reasoning is apart")
                need(before.get("encrypted_content") in self.issued, "item not found")
            # The function calling guide: each call has one output, with the same `call_id`.
            if item.get("type") == "function_call_output":
                need(item["call_id"] in owed, "no tool call found for this output")
            owed ^= {item["call_id"]} if "call_id" in item else set()
        need(not owed, "no tool output found for a function call")
        number = next(_NUMBERS)
        call = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
        made = output_text(f"Said {number}.", f"msg_{number}")
        if wants_a_look(items[-1]):
            made = call | {"name": "look", "arguments": "{}"}
        self.led_to[f"rs_{number}"] = made["id"]
        thought = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
        return response(thought | {"encrypted_content": self.issue()}, made)


class Compatible(Provider):
    """Chat completions."""

    def answer(self, path, body):
        turns, owed = body["messages"], set()
        for turn in turns:
            # OpenAI's chat reference: each call is answered by a `tool` message before any other.
            if turn["role"] == "tool":
                need(turn["tool_call_id"] in owed, "a tool message without its call")
                owed.remove(turn["tool_call_id"])
            else:
                need(not owed, "a call without its tool message")
                owed = {call["id"] for call in turn.get("tool_calls") or ()}
        need(not owed, "a call without its tool message")
        asked = max(
            at for at, turn in enumerate([{"role": "user"}, *turns]) if turn["role"] == "user"
        )
        for turn in (turn for turn in turns[asked:] if turn.get("tool_calls")):
            self.check_call(turn)
        if not wants_a_look(turns[-1]):
            return completion(f"Said {next(_NUMBERS)}.")
        function = {"name": "look", "arguments": "{}"}
        return self.calling({"id": f"c{next(_NUMBERS)}", "type": "function", "function": function})


class DeepSeek(Compatible):
    model = "deepseek-reasoner"

    def check_call(self, turn):
        # api-docs.deepseek.com/guides/thinking_mode, as pydantic_ai/providers/deepseek.py has it.
        need("reasoning_content" in turn, "reasoning_content must be passed back")

    def calling(self, call):
        return completion(None, "tool_calls", tool_calls=[call], reasoning_content="Hm.")


class Gemini(Compatible):
    model = "gemini-3-pro"

    def check_signature(self, signature):
        # ai.google.dev/gemini-api/docs/thought-signatures, as pydantic_ai/models/google.py has it:
        # the first call of each step of the current turn has a signature, or the dummy.
        signed = signature in self.issued or signature == "skip_thought_signature_validator"
        need(signed, "a function call is missing a thought_signature")

    def check_call(self, turn):
        extra = turn["tool_calls"][0].get("extra_content", {})
        self.check_signature(extra.get("google", {}).get("thought_signature"))

    def calling(self, call):
        extra = {"google": {"thought_signature": self.issue()}}
        return completion(None, "tool_calls", tool_calls=[call | {"extra_content": extra}])

    def answer(self, path, body):
        if path.endswith("/chat/completions"):
            return super().answer(path, body)
        turns, owed, unchecked = body["contents"], 0, []
        for before, turn in pairwise([{"role": "model"}, *turns]):
            # The function calling guide: a call follows a user's turn, and its response follows it.
            calls = [part for part in turn["parts"] if "functionCall" in part]
            need(not calls or before["role"] == "user", "a function call must follow a user turn")
            need(
                sum("functionResponse" in part for part in turn["parts"]) == owed,
                "responses differ",
            )
            unchecked = [] if turn["role"] == "user" and not owed else unchecked + calls[:1]
            owed = len(calls)
        need(turns[-1]["role"] == "user", "the request must end with a user turn")
        for part in unchecked:
            self.check_signature(part.get("thoughtSignature"))
        part = {"text": f"Said {next(_NUMBERS)}."}
        if wants_a_look(turns[-1]):
            part = {"functionCall": {"name": "look", "args": {}}, "thoughtSignature": self.issue()}
        return {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]
        }
