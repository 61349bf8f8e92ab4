"""The types of fields that many requests have, with their bounds."""

from typing import Annotated

from msgspec import Meta

from rescind_schema import limits

Name = Annotated[str, Meta(min_length=1, max_length=limits.NAME_CHARS)]
Label = Annotated[str, Meta(min_length=1, max_length=limits.LABEL_CHARS)]
Ref = Annotated[str, Meta(min_length=1, max_length=64, description="An id given by the ledger.")]
SpaceName = Annotated[str, Meta(pattern="^[a-z0-9][a-z0-9._-]*$", max_length=limits.SPACE_CHARS)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0, lt=2**62)]
Lease = Annotated[float, Meta(gt=0, le=limits.LEASE_SECONDS)]
Remark = Annotated[str, Meta(max_length=64 * limits.KIB)]
Limit = Annotated[int, Meta(ge=1, le=limits.PAGE_ITEMS)]
Reference = Annotated[str, Meta(min_length=1, max_length=128)]
Stamp = Annotated[str, Meta(max_length=128, description="A stamp given by the ledger.")]
