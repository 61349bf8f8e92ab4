"""Gemini's contents, in the snake case of its Python client or the camel case of its REST API."""

from collections.abc import Sequence
from typing import Any

from rescind_schema.messages.dialects.dialect import (
    Call,
    Dialect,
    Message,
    Part,
    Result,
    as_id,
    new_call,
    objects,
    plain,
    strings,
    tag,
)

_ROLES = {
    "system": "system",
    "user": "user",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
_CALL = ("function_call", "functionCall")
_RESPONSE = ("function_response", "functionResponse")
_CODE = ("executable_code", "executableCode", "code_execution_result", "codeExecutionResult")
#: What Google documents for a call that Gemini did not make. Gemini 3 refuses one unsigned.
UNSIGNED = "skip_thought_signature_validator"


class Gemini(Dialect):
    """A message is a role and untyped parts. A call without an id is known by its tool's name."""

    name = "gemini"
    opens_with_user = True

    def recognises(self, message: Message) -> bool:
        return isinstance(message.get("parts"), list) and not message.get("content")

    def dump(self, given: Any) -> Message | None:
        if not type(given).__module__.startswith("google.genai"):
            return None
        dumped = dict(given.model_dump(mode="json", exclude_unset=True))
        return {"function_call": dumped} if type(given).__name__ == "FunctionCall" else dumped

    def role(self, message: Message) -> str | None:
        return _ROLES.get(tag(message, "role"))

    def said(self, message: Message) -> list[str]:
        parts = [{"text": part} if isinstance(part, str) else part for part in message["parts"]]
        return list(strings(*(p.get("text") for p in objects(parts) if not p.get("thought"))))

    def unsaid(self, message: Message) -> list[str]:
        parts = objects(message["parts"])
        thoughts = strings(*(part.get("text") for part in parts if part.get("thought")))
        return [*thoughts, *(plain(code) for code in _fields(message, _CODE))]

    def as_call(self, item: Part) -> Call | None:
        return next(iter(self.calls({"parts": [item]})), None)

    def calls(self, message: Message) -> list[Call | None]:
        return [
            new_call(_id(call), call.get("name"), call.get("args"), self.name)
            for call in _fields(message, _CALL)
        ]

    def results(self, message: Message) -> list[Result]:
        return [_result(response) for response in _fields(message, _RESPONSE)]

    def say(self, role: str, text: str, calls: Sequence[Call] = ()) -> list[Message]:
        parts: list[Part] = [{"text": text}] if text or not calls else []
        for place, call in enumerate(calls):
            signed = {} if place else {"thought_signature": UNSIGNED}
            parts.append({"function_call": _naming(call) | {"args": call.arguments}, **signed})
        return [{"role": "model" if role == "assistant" else role, "parts": parts}]

    def asking(self, item: Part) -> Message:
        return {"role": "model", "parts": [item]}

    def answer(self, call: Call, content: Any, error: bool) -> Message:
        whole = isinstance(content, dict) and not error
        response = content if whole else {"error" if error else "output": content}
        return {
            "role": "user",
            "parts": [{"function_response": _naming(call) | {"response": response}}],
        }

    def split(self, message: Message) -> list[Message]:
        if not (results := [part for part in objects(message["parts"]) if _field(part, _RESPONSE)]):
            return [message]
        rest = [part for part in message["parts"] if part not in results]
        return [message | {"parts": parts} for parts in (*([r] for r in results), rest) if parts]

    def join(self, answers: list[Message]) -> list[Message]:
        return [answers[0] | {"parts": [part for each in answers for part in each["parts"]]}]


def _field(part: Part, spellings: tuple[str, ...]) -> Part | None:
    return next(iter(objects([part.get(name) for name in spellings])), None)


def _fields(message: Message, spellings: tuple[str, ...]) -> list[Part]:
    return objects([_field(part, spellings) for part in objects(message["parts"])])


def _id(item: Part) -> str:
    return as_id(item.get("id") or item.get("name"))


def _naming(call: Call) -> Part:
    return {"name": call.tool} if call.id in ("", call.tool) else {"id": call.id, "name": call.tool}


def _result(item: Part) -> Result:
    response = item.get("response")
    if isinstance(response, dict) and response.keys() in ({"output"}, {"error"}):
        (content,) = response.values()
        return Result(_id(item), content, "error" in response)
    return Result(_id(item), response, False)
