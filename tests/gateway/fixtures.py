"""Real gateways on loopback, for any test."""

from contextlib import ExitStack, closing
from dataclasses import dataclass

import pytest

import rescind
from rescind_streams.embedded import Folder


@dataclass
class Served:
    server: object
    stack: ExitStack

    @property
    def url(self):
        return self.server.url

    @property
    def gateway(self):
        return self.server.gateway

    def token(self, spaces=None, **options):
        """An operator's for every space, unless `spaces` or `agent` say otherwise."""
        return self.gateway.tokens.issue(spaces=spaces, **options).secret

    def open(self, token=None, **options):
        return self.stack.enter_context(rescind.open(self.url, token=token, **options))


@pytest.fixture
def serve(tmp_path):
    """`serve()` starts a gateway on tmp_path/"ledger", or on the site given, in a thread."""
    from rescind_services.gateway.gateway import Gateway
    from rescind_services.gateway.server import Server, in_thread

    with ExitStack() as stack:

        def start(site=None, port=0, **options):
            site = site or stack.enter_context(closing(Folder(tmp_path / "ledger")))
            server = stack.enter_context(in_thread(Server(Gateway(site, **options), port=port)))
            return Served(server, stack)

        yield start


@pytest.fixture
def gateway_address(serve):
    served = serve()
    return {"where": served.url, "token": served.token()}
