"""A command that is only half described fails here, and not in a user's retry."""

import inspect

import pytest

from rescind_schema.api import commands
from rescind_schema.api.requests import Request, concrete
from rescind_streams.dispatch.table import HANDLERS
from rescind_streams.rules.handler import Handler


def test_every_request_has_one_handler():
    declared = {each for each in concrete(Request) if each.__module__.startswith("rescind_schema")}
    assert set(HANDLERS) == declared


@pytest.mark.parametrize("part", ["rule", "reply", "same"])
def test_a_handler_cannot_leave_a_part_out(part):
    parts = {name: getattr(HANDLERS[commands.Abort], name) for name in ("rule", "reply", "same")}
    assert inspect.signature(Handler).parameters[part].default is inspect.Parameter.empty
    del parts[part]
    with pytest.raises(TypeError, match=part):
        Handler(commands.Abort, **parts)
