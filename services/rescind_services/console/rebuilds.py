"""Rebuilding a session without a model. A browser cannot: a dropped call is answered in dialect."""

from dataclasses import dataclass
from typing import TypeVar, cast

from msgspec.structs import replace
from starlette.requests import Request as Http
from starlette.responses import Response

from rescind._client.channel import Backend, Channel
from rescind._handles.rebuilds import rebuild_session
from rescind_schema.api.requests import Command, Input, Request
from rescind_schema.fields import Label, Ref
from rescind_services.gateway import problems, rights
from rescind_services.gateway.bodies import decode
from rescind_services.gateway.gateway import Gateway
from rescind_streams.service import Service

T = TypeVar("T")


class _Asked(Input, frozen=True, kw_only=True):
    session: Ref
    key: Label
    unchanged: dict[Ref, Label]


@dataclass(frozen=True)
class _AsSeen:
    """Takes the SDK's requests to a space, with the operator's key and versions on the commit."""

    service: Service
    asked: _Asked

    def call(self, space: str, request: Request[T]) -> T:
        if isinstance(request, Command):
            request = replace(request, key=self.asked.key, unchanged=self.asked.unchanged)
        return self.service.execute(request)


async def without_a_model(gateway: Gateway, http: Http) -> Response:
    """Replies with the certificate, or with null if the session is not tainted."""
    bearer = await gateway.bearer(http)
    space = rights.need_space(bearer, http.path_params["space"])
    rights.need_operator(bearer, "use the console")
    async with gateway.body(http) as body:
        asked = decode(body, _Asked)

    def work(service: Service) -> object:
        channel = Channel(cast(Backend, _AsSeen(service, asked)), space, session=asked.session)
        return rebuild_session(channel, None, {})

    rebuilt = await gateway.run_in(space, work)
    gateway.heads.moved(space)
    return problems.reply(rebuilt)
