"""Requests that may change a space."""

# ruff: noqa: F403
from rescind_schema.commands.actions import *
from rescind_schema.commands.amendments import *
from rescind_schema.commands.memories import *
from rescind_schema.commands.rebuilds import *
from rescind_schema.commands.repairs import *
from rescind_schema.commands.seals import *
from rescind_schema.commands.sessions import *
from rescind_schema.commands.settings import *
from rescind_schema.commands.setups import *
