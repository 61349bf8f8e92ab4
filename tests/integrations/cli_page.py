"""Writes docs/cli.md, below its comment, from the commands' own help."""

import inspect
from pathlib import Path

import click

from rescind_services.cli import main

PAGE = Path(__file__).resolve().parents[2] / "docs" / "cli.md"
SHARED = {"--ledger", "--space", "--json"}


def commands(group=main, path="rescind"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def own_options(command):
    options = [param for param in command.params if isinstance(param, click.Option)]
    return [option for option in options if not option.hidden and SHARED.isdisjoint(option.opts)]


def section(name, command):
    context = click.Context(command, show_default=True)
    usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
    lines = [f"## `{usage}`", "", inspect.cleandoc(command.help).replace("\b\n", "")]
    if options := own_options(command):
        lines += ["", "| Option | Meaning |", "|---|---|"]
    for option in options:
        flags, meaning = (part.replace("|", r"\|") for part in option.get_help_record(context))
        lines.append(f"| `{flags}` | {' '.join(meaning.split())} |")
    return "\n".join(lines)


if __name__ == "__main__":
    head, end, _ = PAGE.read_text().partition(" -->")
    PAGE.write_text("\n\n".join([head + end, *(section(*each) for each in commands())]) + "\n")
