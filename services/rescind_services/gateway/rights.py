"""What the bearer of a token may ask. `None` is the operator of a gateway that needs no token.

A subscriber's token gets this far only on the routes of the topics, where it counts as an
operator's: see `Gateway.bearer`.
"""

from typing import Any

from msgspec import structs

from rescind_schema.api import commands
from rescind_schema.api.requests import Caller, Request, name_of
from rescind_schema.api.wire import IssueToken, Token
from rescind_schema.errors import Forbidden, NotFound
from rescind_schema.values import check_space
from rescind_streams.register import Rights, every_space
from rescind_streams.service import Service

Bearer = Token | None


def need_space(bearer: Bearer, space: str) -> str:
    """The answer does not depend on whether the space exists."""
    check_space(space)
    if bearer and not bearer.covers(space):
        raise NotFound(f"this token has no space '{space}'")
    return space


def need_operator(bearer: Bearer, deed: str) -> None:
    if bearer and bearer.agent is not None:
        raise Forbidden(f"only the operator may {deed}; this token is for agent '{bearer.agent}'")


def of(bearer: Bearer) -> Rights:
    """The spaces that an operator's token covers."""
    return bearer.covers if bearer else every_space


def need_caller(bearer: Bearer, request: type[Request[Any]]) -> None:
    """What can be refused before the body is read."""
    if request.caller is Caller.OPERATOR and request is not commands.Enrol:
        need_operator(bearer, name_of(request))


def execute(bearer: Bearer, request: Request[Any], service: Service) -> Any:
    """An agent's token always speaks as its agent. The space's own rules do the rest."""
    if bearer is None or bearer.agent is None:
        return service.execute(request, of(bearer))
    if isinstance(request, commands.Enrol) and request.name == bearer.agent:
        return _check_unchanged(service, request)
    if request.caller is Caller.OPERATOR:
        need_operator(bearer, name_of(type(request)))
    if request.agent not in (None, bearer.agent):
        raise Forbidden(f"this token is for agent '{bearer.agent}', not '{request.agent}'")
    return service.execute(structs.replace(request, agent=bearer.agent))


def enrolment(wanted: IssueToken) -> commands.Enrol | None:
    """An agent's rights are kept in its space's log, where the gate and the audit find them."""
    if wanted.agent is None or (wanted.roles, wanted.sources, wanted.risk) == (None, None, None):
        return None
    return commands.Enrol(
        name=wanted.agent, roles=wanted.roles, sources=wanted.sources, risk=wanted.risk
    )


def _check_unchanged(service: Service, enrol: commands.Enrol) -> None:
    """An agent may state the rights that it has, so that one program runs with either token."""
    held = service.engine.read(lambda tables: tables.agent(enrol.name))
    for right in held.__struct_fields__:
        asked, has = getattr(enrol, right), getattr(held, right)
        if asked is not None and (
            set(asked) != set(has) if isinstance(has, tuple) else asked != has
        ):
            raise Forbidden(f"only the operator may change the {right} of agent '{enrol.name}'")
