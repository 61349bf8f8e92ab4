"""What commands and queries have in common. Each is also the body of one HTTP operation."""

from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cache
from typing import Annotated, Any, ClassVar, Generic, TypeVar, get_args

import msgspec
from msgspec import Meta, Struct

from rescind_schema import limits
from rescind_schema.errors import Invalid
from rescind_schema.fields import Label, Name, Ref, Stamp
from rescind_schema.values import plain, snake_case

T = TypeVar("T")
R = TypeVar("R", bound=Struct)
_Answers = Annotated[tuple[Stamp, ...], Meta(max_length=limits.HEARD_STAMPS)]


class Caller(Enum):
    """Who may make a request."""

    OPERATOR = "operator"
    AGENT = "agent"
    ANYONE = "anyone"


class Input(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Request(Input, Generic[T], frozen=True, kw_only=True):
    """A request whose reply is a `T`. Without `agent` it is the operator's."""

    caller: ClassVar[Caller] = Caller.OPERATOR

    agent: Name | None = None
    session: Ref | None = None
    transaction: Ref | None = None


class Command(Request[T], frozen=True, kw_only=True):
    """A request that may change a space.

    Attributes:
        key: Sending a command again with the same key gives the first answer and changes nothing.
        read_at: The session's latest rebuild when the caller last read its transcript, or the
            session's own id if it had none. After a later rebuild, the caller may still know what
            was taken back.
        if_current: Do nothing, and raise `SessionTainted`, if the session is tainted or was rebuilt
            since `read_at`.
        unchanged: For records and sessions, the `version` that `describe` gave. If one of them has
            another now, nothing is done.
    """

    key: Label | None = None
    read_at: Ref | None = None
    unchanged: dict[Ref, Label] | None = None
    if_current: bool = False


class Linked(Command[T], frozen=True, kw_only=True):
    """A command that may be made on another agent's word. What it records descends from that.

    Attributes:
        stamp: The stamp that came with the words.
        during: The stamp of the tool call within which it is made, as the gate gave it.
        heard: By the stamp of a tool call: the stamps of the answers that its tool has received.
    """

    stamp: Stamp | None = None
    during: Stamp | None = None
    heard: dict[Stamp, _Answers] | None = None


class Query(Request[T], frozen=True, kw_only=True):
    pass


def build(shape: type[R], fields: Mapping[str, Any]) -> R:
    """Make a request from Python values, checking each. Fields that are None take their default."""
    given = plain({k: v for k, v in fields.items() if v is not None}, "the request")
    try:
        return msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        raise Invalid(explain(error)) from None
    except UnicodeError:
        raise Invalid("some text holds a lone surrogate, which is not Unicode") from None


def explain(error: msgspec.DecodeError) -> str:
    problem, _, place = str(error).partition(" - at `$.")
    place = place.rstrip("`").removeprefix("memories[0].").removeprefix("memory.")
    return problem if place in ("", "memories[0]", "memory") else f"{place}: {problem}"


def name_of(request: type[Request[Any]]) -> str:
    return snake_case(request.__name__)


@cache
def reply_of(request: type[Request[Any]]) -> Any:
    """The type of a request's reply."""
    for base in request.__mro__:
        for generic in vars(base).get("__orig_bases__", ()):
            if arguments := get_args(generic):
                return arguments[0]
    raise TypeError(f"{request.__name__} does not name its reply")


def concrete(base: type[Any]) -> Iterator[type[Request[Any]]]:
    """The requests that descend from `base` and can be made."""
    for request in base.__subclasses__():
        yield from concrete(request) if request.__subclasses__() else [request]
