"""Where a record applies."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from rescind_schema.fields import Label
from rescind_schema.stored.vocabulary import Risk

ContextValue = str | int | bool
Context = dict[Label, ContextValue]


class Scope(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Where a record applies, in terms of a session's context and a call's risk.

    A dict will do in its place: `{"task": "cleanup"}` is short for `{"allow": {"task":
    ["cleanup"]}}`.
    """

    allow: dict[Label, tuple[ContextValue, ...]] = {}
    """By key, the values of which the context must have one."""
    exclude: dict[Label, tuple[ContextValue, ...]] = {}
    """By key, the values that the context must not have."""
    max_risk: Risk | None = None
    """The highest risk at which the record applies."""

    def admits(self, context: Mapping[str, ContextValue], risk: Risk) -> bool:
        """Whether a record with this scope applies to a call.

        Args:
            context: The context of the call's session.
            risk: The call's risk.
        """
        return (
            not (self.max_risk and risk.above(self.max_risk))
            and all(context.get(key) in values for key, values in self.allow.items())
            and not any(context.get(key) in values for key, values in self.exclude.items())
        )


def spell_out(scope: Any) -> Any:
    """Expand the short forms, `{"task": "cleanup"}` and a lone value for a list of one."""
    if isinstance(scope, Scope):
        scope = {"allow": scope.allow, "exclude": scope.exclude, "max_risk": scope.max_risk}
    if not isinstance(scope, Mapping):
        return scope
    short = {key: value for key, value in scope.items() if key not in Scope.__struct_fields__}
    allow = scope.get("allow", {})
    return {
        "allow": _lists({**short, **allow} if isinstance(allow, Mapping) else allow),
        "exclude": _lists(scope.get("exclude", {})),
        "max_risk": scope.get("max_risk"),
    }


def _lists(values: Any) -> Any:
    if not isinstance(values, Mapping):
        return values
    return {k: [v] if isinstance(v, str | int) else v for k, v in values.items()}
