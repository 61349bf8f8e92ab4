"""The storage itself, for subcommands that work beneath the SDK."""

from contextlib import closing
from pathlib import Path

import click

from rescind.remote import Remote
from rescind_schema import extras
from rescind_schema.errors import Invalid, NotFound
from rescind_services.cli.invocation import Invocation
from rescind_streams.sites import Site

cluster_option = click.option(
    "--cluster",
    is_flag=True,
    help="Use Kafka and Cassandra, as the environment names them, in place of --ledger.",
)


def open_remote(invocation: Invocation, cluster: bool) -> Remote | None:
    """The gateway, if --ledger names one."""
    if cluster or "://" not in invocation.where:
        return None
    return invocation.closing.enter_context(closing(Remote(invocation.where, invocation.token)))


def open_site(invocation: Invocation, cluster: bool, *, create: bool = False) -> Site:
    site: Site
    if cluster:
        extras.require("cluster", "kafka", "cassandra")
        from rescind_streams.cluster import Cluster, Settings

        site = Cluster(Settings.from_environment())
    elif "://" in invocation.where:
        raise Invalid("this needs the ledger's own folder, or --cluster, and not a gateway's URL")
    else:
        from rescind_streams.embedded import Folder

        path = Path(invocation.where).expanduser()
        if not create and not path.exists():
            raise NotFound(f"there is no ledger at {path}; name one with --ledger")
        site = Folder(path)
    return invocation.closing.enter_context(closing(site))
