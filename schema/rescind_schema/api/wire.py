"""What a gateway and its clients say to each other, beside requests and their replies."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from rescind_schema import errors, limits
from rescind_schema.api.records import Record, Reply
from rescind_schema.api.requests import Input
from rescind_schema.fields import Count, Name, SpaceName
from rescind_schema.stored.vocabulary import Reason, Risk

PREFIX = "/v1"
PROBLEM = "application/problem+json"
ARCHIVE = "application/octet-stream"
ARCHIVE_KEY_HEADER = "Rescind-Archive-Key"

#: A full transaction, with room for JSON's field names and for a client that escapes non-ASCII.
BODY_BYTES = 4 * limits.TRANSACTION_BYTES
#: Shorter than the idle timeout of common proxies.
WAIT_SECONDS = 20.0
#: A token is read on every request, and a wait looks at each of its spaces.
NAMED_SPACES = 1_000
#: Ten years. Every token expires.
TOKEN_SECONDS = 3650 * 86400


_URN = "urn:rescind:problem:"

#: Each type of problem: its status, and the error that the SDK raises. An error that a space
#: raises is sent as the first type that fits it.
PROBLEMS: dict[str, tuple[int, type[errors.Error]]] = {
    "key-reused": (400, errors.KeyReused),
    "invalid": (400, errors.Invalid),
    "forbidden": (403, errors.Forbidden),
    "not-found": (404, errors.NotFound),
    "rejected": (409, errors.Rejected),
    "session-tainted": (409, errors.SessionTainted),
    "blocked": (409, errors.Blocked),
    "in-doubt": (409, errors.InDoubt),
    "unavailable": (503, errors.Unavailable),
    "corrupt": (500, errors.Corrupt),
    "unauthenticated": (401, errors.Forbidden),
    "method-not-allowed": (405, errors.Invalid),
    "too-slow": (408, errors.Unavailable),
    "too-large": (413, errors.Invalid),
    "unsupported-media-type": (415, errors.Invalid),
    "space-busy": (429, errors.Unavailable),
    "token-busy": (429, errors.Unavailable),
    "overloaded": (503, errors.Unavailable),
    "internal": (500, errors.Unavailable),
}


class Refusal(errors.Error):
    """An error of a gateway's own, and not of a space. `name` is one of `PROBLEMS`."""

    def __init__(self, name: str, detail: str) -> None:
        super().__init__(detail)
        self.name = name


class Problem(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An error, as RFC 9457 lays it out.

    Attributes:
        reason: Why a commit was rejected or an action blocked.
        record: The record that was rejected. It is kept, in quarantine.
        action: The action that is in doubt.
        request: The request for approval that the call waits for.
    """

    type: str
    title: str
    status: int
    detail: str
    reason: Reason | None = None
    record: Record | None = None
    action: str | None = None
    request: str | None = None

    @classmethod
    def named(cls, name: str, detail: str, cause: errors.Error | None = None) -> "Problem":
        return cls(
            type=_URN + name,
            title=name.replace("-", " ").capitalize(),
            status=PROBLEMS[name][0],
            detail=detail,
            reason=getattr(cause, "reason", None),
            record=getattr(cause, "record", None),
            action=getattr(cause, "action", None),
            request=getattr(cause, "request", None),
        )

    @classmethod
    def of(cls, error: errors.Error) -> "Problem":
        fitting = (name for name, (_, kind) in PROBLEMS.items() if isinstance(error, kind))
        return cls.named(next(fitting, "internal"), str(error), error)

    @property
    def name(self) -> str:
        return self.type.removeprefix(_URN)

    def as_error(self) -> errors.Error:
        _, kind = PROBLEMS.get(self.name, (0, errors.Error))
        if kind is errors.Rejected and self.reason and self.record:
            return errors.Rejected(self.detail, self.reason, self.record)
        if kind is errors.Blocked and self.reason and self.request:
            return errors.Blocked(self.detail, self.reason, self.request)
        if issubclass(kind, errors.Blocked) and self.reason:
            return kind(self.detail, self.reason)
        if kind is errors.InDoubt and self.action:
            return errors.InDoubt(self.detail, self.action)
        return kind(self.detail)


class Wait(Input, frozen=True, kw_only=True):
    """Wait until a space has an entry after the one named, and list the spaces that have.

    Attributes:
        others: Also wait for any space that `after` does not name.
    """

    after: Annotated[dict[SpaceName, Count], Meta(max_length=NAMED_SPACES)] = {}
    others: bool = False
    seconds: Annotated[float, Meta(ge=0, le=WAIT_SECONDS)] = 0.0


class IssueToken(Input, frozen=True, kw_only=True):
    """Issue a token for one agent, or for a subscriber.

    An agent's rights are stored in each space, as by `enrol`. The token has its issuer's limits.

    Attributes:
        subscriber: In place of `agent`: the token may follow the topics, and do nothing else.
    """

    agent: Name | None = None
    subscriber: bool = False
    spaces: Annotated[tuple[SpaceName, ...], Meta(min_length=1, max_length=NAMED_SPACES)]
    roles: tuple[Name, ...] | None = None
    sources: tuple[Name, ...] | None = None
    risk: Risk | None = None
    seconds: Annotated[float, Meta(gt=0, le=TOKEN_SECONDS)] = 30 * 86400.0
    label: Name | None = None

    def __post_init__(self) -> None:
        if self.subscriber == (self.agent is not None):
            raise errors.Invalid("give either `agent` or `subscriber`")
        if self.subscriber and (self.roles or self.sources or self.risk):
            raise errors.Invalid("roles, sources and risk are for an agent's token")


class Token(Reply, frozen=True, kw_only=True):
    """What a token allows. This is not the secret.

    Attributes:
        agent: None for an operator's token, or a subscriber's.
        spaces: None for every space.
        issuer: The token that issued this one, and that takes this one with it when it ends.
        subscriber: It may follow the topics, which hold no content, and do nothing else.
        rate: Its requests a second at each gateway. None leaves that to the gateway.
        max_requests: Its requests in progress at each gateway. None leaves that to the gateway.
    """

    id: str
    agent: str | None
    spaces: tuple[str, ...] | None
    label: str | None = None
    issued: datetime
    expires: datetime
    withdrawn: datetime | None = None
    issuer: str | None = None
    subscriber: bool = False
    rate: float | None = None
    max_requests: int | None = None

    def covers(self, space: str) -> bool:
        return self.spaces is None or space in self.spaces


class Issued(Reply, frozen=True, kw_only=True):
    """A new token.

    Attributes:
        secret: Shown this once. Only its hash is kept.
    """

    secret: str
    token: Token


class Moved(Reply, frozen=True, kw_only=True):
    """What an archive holds.

    Attributes:
        head: The SHA-256 of the last entry, which vouches for all before it.
    """

    space: str
    entries: int
    keys: int
    head: str
