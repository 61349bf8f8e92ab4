"""The arguments that a tool really gets, as the gate is to see them."""

from typing import Any

from pydantic import ValidationError
from pydantic_ai import ModelRetry, RunContext
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.toolsets import ToolsetTool
from pydantic_core import to_jsonable_python


def changed(
    call: ToolCallPart, ctx: RunContext[Any], tool: ToolsetTool[Any], arguments: dict[str, Any]
) -> dict[str, Any] | None:
    """What a tool really gets, as JSON. None if that is what validation makes of the call."""
    try:
        written = call.args_as_dict()
        if written == arguments:
            return None
        valid = tool.args_validator.validate_json(
            call.args_as_json_str(), context=ctx.validation_context
        )
    except (ValidationError, ValueError, ModelRetry):
        return as_json(tool, arguments)
    if valid == arguments:
        return None
    before, after = as_json(tool, valid), as_json(tool, arguments)
    # What no hook has touched stays as the model wrote it, since that is what has a ground.
    same = {name for name, value in after.items() if name in before and before[name] == value}
    return {
        name: written[name] if name in same else value
        for name, value in after.items()
        if name in written or name not in same
    }


def as_json(tool: ToolsetTool[Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """A function's only parameter, if that is a model, is offered as the model's fields."""
    found = to_jsonable_python(arguments, serialize_unknown=True, bytes_mode="base64")
    offered = tool.tool_def.parameters_json_schema.get("properties", found)
    (only, *others) = found.values() or [None]
    flat = not others and isinstance(only, dict) and not found.keys() & offered.keys()
    return dict(only if flat else found)
