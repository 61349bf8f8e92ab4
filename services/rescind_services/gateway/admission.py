"""What one token may ask of one gateway, so that no tenant can starve the others."""

import time
from contextlib import AbstractContextManager

from rescind_schema.api.wire import Refusal, Token
from rescind_services.gateway.capacity import Capacity, Quota

#: A token that was idle may send this many seconds' worth of requests at once.
_BURST_SECONDS = 1.0
#: With this many tokens on record, those that are idle are dropped from it.
_REMEMBERED = 10_000


class Admission:
    """Only the event loop's thread uses it."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        busy = "this token has too many {} in progress"
        self._requests = Quota(capacity.requests_a_token, "token-busy", busy.format("requests"))
        self._streams = Quota(capacity.streams_a_token, "token-busy", busy.format("streams"))
        #: For each token, when the requests that it has made are paid for at its rate.
        self._paid_at: dict[str, float] = {}

    def admit(self, token: Token, *, stream: bool) -> AbstractContextManager[None]:
        """Refuses, or gives the place that the request holds until it is answered."""
        if rate := token.rate or self._capacity.token_rate:
            self._charge(token.id, rate)
        if stream:
            return self._streams.taken(token.id)
        return self._requests.taken(token.id, most=token.max_requests)

    def _charge(self, token: str, rate: float) -> None:
        now = time.monotonic()
        paid_at = max(self._paid_at.get(token, now), now)
        if paid_at - now >= _BURST_SECONDS:
            raise Refusal(
                "token-busy",
                f"this token may make {rate:g} requests a second; nothing was done, so slow down",
            )
        if len(self._paid_at) >= _REMEMBERED and token not in self._paid_at:
            self._paid_at = {each: at for each, at in self._paid_at.items() if at > now}
        self._paid_at[token] = paid_at + 1 / rate
