"""`rescind mcp`."""

import socket
from contextlib import suppress

import click

from rescind_schema.api import commands
from rescind_schema.api.requests import build
from rescind_schema.errors import Unavailable
from rescind_schema.extras import require
from rescind_services.cli.invocation import Invocation, subcommand
from rescind_services.cli.options import as_context

#: The server has no sign-in of its own, so it listens to this machine alone.
_HOST = "127.0.0.1"


@subcommand("mcp")
@click.option("--agent", default="mcp", show_default=True, help="The agent that the model acts as.")
@click.option("--owner", help="Whom the conversations are about. It marks all that they write.")
@click.option(
    "--context",
    multiple=True,
    metavar="KEY=VALUE",
    help="A key of the sessions' context. tier=2 is a number, beta=true a boolean, "
    'and tier="2" text.',
)
@click.option("--session", help="Resume this session instead of starting a new one.")
@click.option(
    "--http",
    "port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Serve streamable HTTP on this loopback port (0: any free one), and not stdio.",
)
def mcp(
    invocation: Invocation,
    agent: str,
    owner: str | None,
    context: tuple[str, ...],
    session: str | None,
    port: int | None,
) -> None:
    """Serve one agent's memory over the Model Context Protocol.

    Over stdio, each process has a new session. Over HTTP, the header `Rescind-Session: NAME` names
    the session `mcp/NAME`. Without it there is one for each handshake, or else one for each
    conversation, which the model names.
    """
    require("mcp", "mcp")
    import uvicorn

    from rescind_services.mcp.connections import Connections
    from rescind_services.mcp.server import build_server

    pairs = as_context(context) or None
    # A bad name should stop the server now, and not fail each of the model's calls later.
    terms = {"owner": owner, "context": pairs}
    build(commands.OpenSession, {"name": "any" if session is None else session, **terms})
    handle = invocation.space(create=True).agent(agent)
    server = build_server(Connections(handle, owner, pairs, session))
    with suppress(KeyboardInterrupt):
        if port is None:
            server.run("stdio")
            return
        try:
            listener = socket.create_server((_HOST, port))
        except OSError as error:
            raise Unavailable(f"cannot listen on port {port}: {error.strerror}") from None
        url = f"http://{_HOST}:{listener.getsockname()[1]}/mcp"
        invocation.report({"url": url}, lambda: click.echo(f"Serving MCP at {url}"))
        config = uvicorn.Config(server.streamable_http_app(host=_HOST), log_level="warning")
        uvicorn.Server(config).run([listener])
