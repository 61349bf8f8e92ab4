"""Bearer tokens. The ledger keeps their hashes, so all its gateways agree on them."""

import hmac
import re
import secrets
import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import msgspec
from msgspec import Struct, json, structs

from rescind_schema.api import wire
from rescind_schema.api.wire import Issued, Refusal, Token
from rescind_schema.errors import Corrupt, Invalid, NotFound
from rescind_schema.values import check_space
from rescind_streams import deletion
from rescind_streams.ports import Registry

#: How long a gateway trusts what it has read. `withdraw` waits this long before it returns.
TRUSTED_SECONDS = 1.0
DEFAULT_LIFETIME = timedelta(days=30)

_SHELF = "tokens"
_ID = re.compile(r"[0-9a-f]{16}")
_SECRET = re.compile(rf"rsc_({_ID.pattern})_[0-9a-f]{{64}}")
#: Only real tokens are remembered, and each for a second, so this is seldom reached.
_REMEMBERED = 10_000


class _Stored(Struct, frozen=True):
    token: Token
    #: A secret is 256 random bits, so a fast hash is enough.
    sha256: bytes


class Tokens:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._recent: dict[bytes, tuple[float, Token]] = {}

    def issue(
        self,
        *,
        spaces: Iterable[str] | None,
        agent: str | None = None,
        lifetime: timedelta = DEFAULT_LIFETIME,
        label: str | None = None,
        issuer: Token | None = None,
        subscriber: bool = False,
        rate: float | None = None,
        max_requests: int | None = None,
    ) -> Issued:
        """Without `agent` or `subscriber` it is an operator's. `spaces=None` means all."""
        named = None if spaces is None else tuple(map(check_space, dict.fromkeys(spaces)))
        if named == () or (agent is not None and named is None):
            raise Invalid("a token must name its spaces; an agent's may not have them all")
        if not 0 < lifetime.total_seconds() <= wire.TOKEN_SECONDS:
            raise Invalid("a token's lifetime must be more than nothing and at most ten years")
        now = datetime.now(UTC)
        token = Token(
            id=secrets.token_hex(8),
            agent=agent,
            spaces=named,
            label=label,
            issued=now,
            expires=min(now + lifetime, issuer.expires) if issuer else now + lifetime,
            issuer=issuer.id if issuer else None,
            subscriber=subscriber,
            rate=rate,
            max_requests=max_requests,
        )
        secret = f"rsc_{token.id}_{secrets.token_hex(32)}"
        self._registry.put(_SHELF, token.id, json.encode(_Stored(token, _proof(token, secret))))
        return Issued(secret=secret, token=token)

    def withdraw(self, token_id: str) -> Token:
        """Once this returns, no gateway accepts the token, or one that it issued."""
        stored = self._need(token_id)
        token = structs.replace(stored.token, withdrawn=stored.token.withdrawn or datetime.now(UTC))
        self._registry.put(_SHELF, token.id, json.encode(_Stored(token, stored.sha256)))
        time.sleep(TRUSTED_SECONDS)
        return token

    def get(self, token_id: str) -> Token:
        return self._standing(self._need(token_id).token)

    def all(self) -> list[Token]:
        return sorted(map(self.get, self._registry.names(_SHELF)), key=lambda token: token.issued)

    def less_deleted(self, tokens: Iterable[Token]) -> list[Token]:
        """For a listing. No token opens a deleted space, whatever it was issued for."""
        gone = set(deletion.names(self._registry))
        return [
            structs.replace(t, spaces=t.spaces and tuple(s for s in t.spaces if s not in gone))
            for t in tokens
        ]

    def exist(self) -> bool:
        """Whether one was ever issued. Withdrawing the last does not open a gateway to all."""
        return bool(self._registry.names(_SHELF))

    def recall(self, secret: str) -> Token | None:
        """The token, if it was verified a moment ago. This never blocks."""
        until, token = self._recent.get(_hash(secret), (0.0, None))
        return _unexpired(token) if token and time.monotonic() < until else None

    def verify(self, secret: str) -> Token:
        # Taken before the read, so that a slow read cannot stretch the trust past a withdrawal.
        until = time.monotonic() + TRUSTED_SECONDS
        match = _SECRET.fullmatch(secret)
        stored = self._read(match[1]) if match else None
        if stored is None or not hmac.compare_digest(stored.sha256, _proof(stored.token, secret)):
            raise Refusal("unauthenticated", "this is not a token of this ledger")
        token = self._standing(stored.token)
        if token.withdrawn:
            raise Refusal("unauthenticated", f"token {token.id} was withdrawn; ask for a new one")
        if len(self._recent) >= _REMEMBERED:
            self._recent.clear()
        self._recent[_hash(secret)] = until, token
        return _unexpired(token)

    def _standing(self, token: Token) -> Token:
        if token.issuer and not token.withdrawn:
            issuer = self._read(token.issuer)
            ended = issuer.token.withdrawn if issuer else token.issued
            return structs.replace(token, withdrawn=ended)
        return token

    def _need(self, token_id: str) -> _Stored:
        if stored := self._read(token_id) if _ID.fullmatch(token_id) else None:
            return stored
        raise no_such_token()

    def _read(self, token_id: str) -> _Stored | None:
        data = self._registry.get(_SHELF, token_id)
        try:
            return None if data is None else json.decode(data, type=_Stored)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Corrupt(f"token {token_id} cannot be read ({error})") from None


def no_such_token() -> NotFound:
    # What was given is not repeated, since it may be a secret in place of an id.
    return NotFound("there is no token with that id; `rescind token list` shows them")


def _hash(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()


def _proof(token: Token, secret: str) -> bytes:
    """A gateway that knows no subscribers must not take one's token for an operator's."""
    return _hash(f"subscriber {secret}" if token.subscriber else secret)


def _unexpired(token: Token) -> Token:
    if token.expires <= datetime.now(UTC):
        when = f"{token.expires:%Y-%m-%d %H:%M:%S} UTC"
        raise Refusal("unauthenticated", f"token {token.id} expired at {when}; ask for a new one")
    return token
