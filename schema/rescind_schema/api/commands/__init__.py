"""Requests that may change a space."""

# ruff: noqa: F403
from rescind_schema.api.commands.actions import *
from rescind_schema.api.commands.amendments import *
from rescind_schema.api.commands.documents import *
from rescind_schema.api.commands.includes import *
from rescind_schema.api.commands.memories import *
from rescind_schema.api.commands.rebuilds import *
from rescind_schema.api.commands.repairs import *
from rescind_schema.api.commands.runs import *
from rescind_schema.api.commands.seals import *
from rescind_schema.api.commands.sessions import *
from rescind_schema.api.commands.settings import *
from rescind_schema.api.commands.setups import *
