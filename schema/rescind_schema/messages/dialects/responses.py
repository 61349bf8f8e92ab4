"""OpenAI's Responses API, in which every message, thought, call and result is an item."""

from collections.abc import Sequence
from typing import Any

from rescind_schema.messages.dialects.chat import ROLES, is_plain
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
    spoken,
    strings,
    tag,
)

#: Calls that the application runs, each with the field that holds its arguments. The item that
#: answers one has its type with "_output" added.
_CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "shell_call": "action",
    "local_shell_call": "action",
    "apply_patch_call": "operation",
    "computer_call": "action",
}
_OUTPUTS = {f"{kind}_output" for kind in _CALLS}
#: What else the model makes, each with the fields that hold its text. The provider runs these.
_MODEL_ITEMS = {
    "reasoning": ("summary", "content"),
    "compaction": (),
    "item_reference": (),
    "web_search_call": ("action",),
    "file_search_call": ("queries", "results"),
    "code_interpreter_call": ("code", "outputs"),
    "image_generation_call": ("revised_prompt",),
    "tool_search_call": ("arguments",),
    "tool_search_output": (),
    "mcp_list_tools": ("server_label",),
    "mcp_approval_request": ("name", "arguments"),
    # A person gives this one, but it is valid only beside the request, and so must go with that.
    "mcp_approval_response": ("reason",),
    "mcp_call": (),
    "program": ("code",),
    "program_output": ("result",),
    "clock_call": (),
    "clock_call_output": ("output",),
    "current_time_reminder": ("current_time",),
    "reasoning_deadline": (),
    "video_metadata_call": (),
    "video_metadata_call_output": (),
    "video_read_call": (),
    "video_read_call_output": (),
}
#: One white pixel. A computer's call can be answered only with a screenshot.
_BLANK_SCREEN = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
)


class Responses(Dialect):
    """One turn of the model may be several items."""

    name = "responses"
    result_blocks = ("input_text", "input_image", "input_file")

    def recognises(self, message: Message) -> bool:
        kind = tag(message)
        if kind in _CALLS or kind in _OUTPUTS or kind in _MODEL_ITEMS:
            return True
        blocks = objects(message.get("content"))
        return any(
            tag(block).startswith(("input_", "output_")) and tag(block) != "input_audio"
            for block in blocks
        )

    def accepts(self, message: Message) -> bool:
        return self.recognises(message) or is_plain(message) or tag(message) == "message"

    def role(self, message: Message) -> str | None:
        if self.is_step(message):
            return "assistant"
        return "tool" if tag(message) in _OUTPUTS else ROLES.get(tag(message, "role"))

    def said(self, message: Message) -> list[str]:
        return spoken(message.get("content")) if "role" in message else []

    def unsaid(self, message: Message) -> list[str]:
        values = [message.get(field) for field in _MODEL_ITEMS.get(tag(message), ())]
        if tag(message) == "reasoning":
            return list(strings(*values))
        return [plain(value) for value in values if value]

    def as_call(self, item: Part) -> Call | None:
        if (kind := tag(item)) not in _CALLS:
            return None
        named = kind in ("function_call", "custom_tool_call")
        tool = item.get("name") if named else kind.removesuffix("_call")
        arguments = item.get(_CALLS[kind])
        if arguments is None and "actions" in item:
            arguments = {"actions": item["actions"]}
        return new_call(item.get("call_id"), tool, arguments, self.name, kind)

    def calls(self, message: Message) -> list[Call | None]:
        return [self.as_call(message)] if tag(message) in _CALLS else []

    def results(self, message: Message) -> list[Result]:
        if (kind := tag(message)) not in _OUTPUTS:
            return []
        call_id = message.get("call_id")
        if kind == "local_shell_call_output" and call_id is None:
            call_id = message.get("id")
        return [Result(as_id(call_id), message.get("output"), message.get("status") == "failed")]

    def hosted(self, message: Message) -> list[tuple[Call, Result | None]]:
        if tag(message) != "mcp_call":
            return []
        call = new_call(message.get("id"), message.get("name"), message.get("arguments"), self.name)
        if call is None:
            return []
        error, output = message.get("error"), message.get("output")
        ended = error or output is not None
        return [(call, Result(call.id, error or output, bool(error)) if ended else None)]

    def is_preamble(self, message: Message) -> bool:
        return tag(message) == "reasoning"

    def is_step(self, message: Message) -> bool:
        return tag(message) in _CALLS or tag(message) in _MODEL_ITEMS

    def say(self, role: str, text: str, calls: Sequence[Call] = ()) -> list[Message]:
        words = [{"role": role, "content": text}] if text or not calls else []
        return words + [
            {
                "type": "function_call",
                "call_id": c.id,
                "name": c.tool,
                "arguments": plain(c.arguments),
            }
            for c in calls
        ]

    def asking(self, item: Part) -> Message:
        return item

    def answer(self, call: Call, content: Any, error: bool) -> Message:
        kind = call.kind or "function_call"
        item = {"type": f"{kind}_output", "call_id": call.id, "output": content}
        if kind == "local_shell_call":
            item["id"] = call.id
        elif kind == "apply_patch_call":
            item["status"] = "failed" if error else "completed"
        elif kind == "shell_call" and isinstance(content, str):
            outcome = {"type": "exit", "exit_code": int(error)}
            item["output"] = [{"stdout": content, "stderr": "", "outcome": outcome}]
        elif kind == "computer_call" and isinstance(content, str):
            image = content if content.startswith("data:image/") else _BLANK_SCREEN
            item["output"] = {"type": "computer_screenshot", "image_url": image}
        return item
