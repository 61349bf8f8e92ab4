"""Settings that each provider spells in its own way, read from any spelling."""

from typing import Any, NamedTuple

from rescind_schema.messages.dialects.dialect import Part, objects, tag
from rescind_services.replay.backend import Decoding


class ToolChoice(NamedTuple):
    """`mode` is "auto", "none" or "required", and `tool` the one that has to be called, if any."""

    mode: str
    tool: str = ""


def effort(decoding: Decoding) -> Any:
    """How hard to think, under either of OpenAI's two names."""
    return decoding.options.get("reasoning_effort", _group(decoding, "reasoning").get("effort"))


def verbosity(decoding: Decoding) -> Any:
    """How much to say."""
    return decoding.options.get("verbosity", _group(decoding, "text").get("verbosity"))


def output(decoding: Decoding) -> Part | None:
    """The JSON schema that a reply must follow, with its name and whether it is strict."""
    forms = objects(
        [
            _group(decoding, "response_format").get("json_schema"),
            _group(decoding, "text").get("format"),
            _group(decoding, "output_config").get("format"),
        ]
    )
    form = next((each for each in forms if "schema" in each), None)
    fields = ("name", "description", "schema", "strict")
    return form and {"name": "output"} | {n: form[n] for n in fields if form.get(n) is not None}


def tool_choice(decoding: Decoding) -> ToolChoice | None:
    """Frameworks also take a tool's bare name."""
    given = decoding.options.get("tool_choice")
    if isinstance(given, dict):
        if tool := tag(objects([given.get("function"), given])[0], "name"):
            return ToolChoice("required", tool)
        given = tag(given) if tag(given) in ("auto", "none", "any") else None
    if not (given and isinstance(given, str)):
        return None
    mode = "required" if given == "any" else given
    return (
        ToolChoice(mode) if mode in ("auto", "none", "required") else ToolChoice("required", mode)
    )


def _group(decoding: Decoding, name: str) -> Part:
    return next(iter(objects([decoding.options.get(name)])), {})
