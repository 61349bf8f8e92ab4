"""A command that is only half described fails here, and not in a user's retry."""

import inspect

import pytest

from rescind_schema import commands
from rescind_schema.requests import Command, concrete
from rescind_streams.protocol.commands.handler import Handler
from rescind_streams.protocol.commands.table import HANDLERS


def test_every_command_has_one_handler():
    declared = {each for each in concrete(Command) if each.__module__.startswith("rescind_schema")}
    assert set(HANDLERS) == declared


@pytest.mark.parametrize("part", ["rule", "reply", "same"])
def test_a_handler_cannot_leave_a_part_out(part):
    parts = {name: getattr(HANDLERS[commands.Abort], name) for name in ("rule", "reply", "same")}
    assert inspect.signature(Handler).parameters[part].default is inspect.Parameter.empty
    del parts[part]
    with pytest.raises(TypeError, match=part):
        Handler(commands.Abort, **parts)
