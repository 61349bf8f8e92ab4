"""Requests that read a space. In a session or a transaction, what they return is recorded."""

# ruff: noqa: F403
from rescind_schema.queries.audits import *
from rescind_schema.queries.cards import *
from rescind_schema.queries.feeds import *
from rescind_schema.queries.oversight import *
from rescind_schema.queries.reads import *
from rescind_schema.queries.rebuilds import *
from rescind_schema.queries.recall import *
from rescind_schema.queries.seals import *
from rescind_schema.queries.setups import *
