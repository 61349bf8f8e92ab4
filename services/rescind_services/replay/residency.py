"""Which caches stay in memory."""

from collections import OrderedDict

from rescind_services.replay.backend import SessionKey
from rescind_services.replay.cache import Cache

# A cache grows by this many tokens at a time, since growing copies it.
GROWTH = 128


class Residency:
    """Idle caches and those lent to running turns share one budget; the longest idle go first."""

    def __init__(self, budget_bytes: int, bytes_per_token: int) -> None:
        self._budget = budget_bytes // bytes_per_token if bytes_per_token else 0
        self._idle: OrderedDict[SessionKey, Cache] = OrderedDict()
        self._lent = 0

    def sessions(self) -> list[SessionKey]:
        return list(self._idle)

    def get(self, session: SessionKey) -> Cache | None:
        return self._idle.get(session)

    def lend(self, session: SessionKey | None, tokens: int) -> Cache | None:
        """The session's cache with room for `tokens`, or None until running turns have ended.

        A turn that needs more than the whole budget runs alone, and is not kept.
        """
        cache = (self._idle.get(session) if session else None) or Cache()
        capacity = max(cache.capacity, _rounded(tokens))
        if self._lent and self._lent + capacity > self._budget:
            return None
        if session:
            self._idle.pop(session, None)
        self._evict(spare=capacity)
        try:
            cache.reserve(capacity)
        except Exception:
            cache.destroy()
            raise
        self._lent += capacity
        return cache

    def grow(self, cache: Cache, tokens: int) -> None:
        """Give a lent cache room for `tokens`. A turn that has begun may overdraw the budget."""
        if tokens > cache.capacity:
            # By a quarter, so that a long turn is not copied over and over.
            capacity = _rounded(max(tokens, cache.capacity * 5 // 4))
            self._lent += capacity - cache.capacity
            self._evict(spare=0)
            cache.reserve(capacity)

    def take_back(self, cache: Cache, keep_as: SessionKey | None) -> None:
        self._lent -= cache.capacity
        if keep_as is None:
            cache.destroy()
        else:
            self.put(keep_as, cache)

    def put(self, session: SessionKey, cache: Cache) -> None:
        self.drop(session)
        self._idle[session] = cache
        self._evict(spare=0)

    def drop(self, session: SessionKey) -> None:
        if cache := self._idle.pop(session, None):
            cache.destroy()

    def _evict(self, spare: int) -> None:
        held = self._lent + spare + sum(cache.capacity for cache in self._idle.values())
        while self._idle and held > self._budget:
            _, cache = self._idle.popitem(last=False)
            held -= cache.capacity
            cache.destroy()


def _rounded(tokens: int) -> int:
    return -(-tokens // GROWTH) * GROWTH
