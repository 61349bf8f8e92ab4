"""Requests that read a space. In a session or a transaction, what they return is recorded."""

# ruff: noqa: F403
from rescind_schema.api.queries.audits import *
from rescind_schema.api.queries.cards import *
from rescind_schema.api.queries.documents import *
from rescind_schema.api.queries.feeds import *
from rescind_schema.api.queries.includes import *
from rescind_schema.api.queries.oversight import *
from rescind_schema.api.queries.reads import *
from rescind_schema.api.queries.rebuilds import *
from rescind_schema.api.queries.recall import *
from rescind_schema.api.queries.seals import *
from rescind_schema.api.queries.setups import *
