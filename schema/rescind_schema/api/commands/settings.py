"""The operator's tables: trust, tools, rights and policy."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from rescind_schema.api.requests import Command
from rescind_schema.fields import Fraction, Lease, Name
from rescind_schema.stored.vocabulary import Effect, Isolation, Kind, Risk

Age = Annotated[float, Meta(ge=0, le=1e11)]


class SetTrust(Command[None], frozen=True, kw_only=True):
    """Set the authority of a source."""

    source: Name
    authority: Fraction


class DeclareTool(Command[None], frozen=True, kw_only=True):
    """Say what a tool does to the world.

    Attributes:
        grounded: Paths of the arguments whose values must each come from a ground.
        identity: Paths of the arguments that make two calls the same deed. By default, all.
        approve_when: A filter on the arguments under which a person has to approve. Empty for
            always.
    """

    name: Name
    effect: Effect = Effect.IRREVERSIBLE
    needs_grant: bool = False
    risk: Risk = Risk.LOW
    grounded: tuple[Name, ...] | None = None
    identity: tuple[Name, ...] | None = None
    approve_when: dict[str, Any] | None = None


class Enrol(Command[None], frozen=True, kw_only=True):
    """Set an agent's rights. What is left out stays as it is."""

    name: Name
    roles: tuple[Name, ...] | None = None
    sources: tuple[Name, ...] | None = None
    risk: Risk | None = None
    isolation: Isolation | None = None


class SetPolicy(Command[dict[str, Any]], frozen=True, kw_only=True):
    """Set the space's thresholds, and return them all. What is left out stays as it is.

    Attributes:
        retention_seconds: 0 keeps records for ever.
        retention_by_kind: The ages of records of these kinds, in place of `retention_seconds`.
        retention_by_source: The ages of records from these sources, in place of both.
    """

    default_trust: Fraction | None = None
    min_confidence: Fraction | None = None
    min_authority: Fraction | None = None
    mature_authority: Fraction | None = None
    strict: bool | None = None
    lease_seconds: Lease | None = None
    retention_seconds: Age | None = None
    heal: Literal["off", "exact", "supported", "unrelated"] | None = None
    gate: Literal["enforce", "shadow"] | None = None
    approval_seconds: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    retention_by_kind: dict[Kind, Age] | None = None
    retention_by_source: dict[Name, Age] | None = None
