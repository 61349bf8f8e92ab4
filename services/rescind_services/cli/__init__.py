"""The `rescind` command."""

from importlib import import_module

import click

#: Each subcommand and its module, which is imported only when it is needed.
COMMANDS = {
    "approve": "gate",
    "audit": "audit",
    "backup": "backup",
    "cluster": "cluster",
    "confirm": "pending",
    "correct": "repair",
    "delete-space": "delete_space",
    "demo": "demo",
    "deny": "gate",
    "doctor": "doctor",
    "erase": "erase",
    "events": "inspect",
    "exclude": "includes",
    "export": "export",
    "heal": "heal",
    "import": "importing",
    "include": "includes",
    "lineage": "inspect",
    "mcp": "mcp",
    "objections": "gate",
    "pending": "pending",
    "process": "process",
    "reached": "includes",
    "release": "heal",
    "replay": "replay",
    "restore": "backup",
    "revoke": "repair",
    "scope": "scope",
    "search": "inspect",
    "serve": "serve",
    "settle": "pending",
    "show": "show",
    "sync": "sync",
    "token": "token",
    "undo": "heal",
    "webhook": "webhook",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        defined = vars(import_module(f"{__name__}.{COMMANDS[cmd_name]}")).values()
        return next(c for c in defined if isinstance(c, click.Command) and c.name == cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rescind")
def main() -> None:
    """Shared memory for LLM agents in which anything can be taken back.

    \b
    Exit codes: 0 done, 1 a check found something, 2 bad input, 3 not found,
    4 refused, 5 unavailable, 6 the ledger is damaged.
    """
