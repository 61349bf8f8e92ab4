"""The storage itself, for subcommands that work beneath the SDK."""

from contextlib import closing

import click

from rescind._client.remote import Remote
from rescind_schema.errors import Invalid
from rescind_services.cli.invocation import Invocation
from rescind_streams.ports import Site

cluster_option = click.option(
    "--cluster",
    is_flag=True,
    help="Use Kafka and Cassandra, as the environment names them, in place of --ledger.",
)


def open_remote(invocation: Invocation, cluster: bool) -> Remote | None:
    """The gateway, if --ledger names one."""
    if cluster or not invocation.names_gateway:
        return None
    return invocation.closing.enter_context(closing(Remote(invocation.where, invocation.token)))


def open_site(invocation: Invocation, cluster: bool, *, create: bool = False) -> Site:
    site: Site
    if cluster:
        from rescind_streams.cluster import Cluster

        site = Cluster.from_environment()
    elif invocation.names_gateway:
        raise Invalid("this needs the ledger's own folder, or --cluster, and not a gateway's URL")
    else:
        from rescind_streams.embedded import Folder

        site = Folder(invocation.folder(create=create))
    return invocation.closing.enter_context(closing(site))
