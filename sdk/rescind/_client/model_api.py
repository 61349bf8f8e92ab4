"""JSON over HTTP to a model's server: keys, retries, and the parameters that a model refuses."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from rescind_schema.errors import Error, Forbidden, Invalid, Unavailable
from rescind_schema.forks import PerProcess

# 529 is Anthropic's "overloaded".
_WORTH_RETRYING = frozenset({408, 429, 500, 502, 503, 504, 529})
# A server that asks for a longer pause than this is reported as unavailable.
_LONGEST_PAUSE_SECONDS = 60.0
# An error page may be a whole HTML document.
_QUOTED_CHARACTERS = 300
# What takes the place of a parameter that a model refuses, if anything does.
_SUCCESSORS = {"max_tokens": "max_completion_tokens"}


class Refused(Invalid):
    """The server will not answer this request.

    Attributes:
        status: The HTTP status.
        said: The server's own words, which may quote the prompt.
    """

    status = 0
    said = ""


class Busy(Unavailable):
    """The server asked to be left alone.

    Attributes:
        seconds: For how long, or 0 if it did not say.
    """

    seconds = 0.0


class ModelApi:
    """One server. Whatever an error's message has after ": " is the server's own text.

    Args:
        url: What all paths start from. Its query goes into every request.
        api_key: Sent in `key_header`.
        timeout: Seconds to wait for one answer.
        pauses: Seconds before each further try, where the server names no time of its own.
        key_header: The header that takes the key.
        headers: Others, for every request.
    """

    def __init__(
        self,
        url: str,
        api_key: str | None,
        *,
        timeout: float,
        pauses: Sequence[float],
        key_header: str = "Authorization",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        try:
            self._base = base = httpx.URL(url)
        except (httpx.InvalidURL, TypeError) as error:
            raise Invalid(f"the model's URL is malformed: {error}") from None
        if base.scheme not in ("http", "https") or not base.host:
            raise Invalid("the model's URL must begin with http:// or https:// and name a host")
        sent = dict(headers or {})
        if api_key:
            if not (api_key.isascii() and api_key.isprintable()):
                raise Invalid(
                    "api_key holds a line break or another character that no header takes"
                )
            sent[key_header] = (
                "Bearer " if key_header == "Authorization" else ""
            ) + api_key.strip()
        #: For errors. It leaves out the password and the query, which may hold a key.
        self.name = f"the model at {base.scheme}://{base.netloc.decode()}{base.path}"
        self._pauses = pauses
        self._refused: defaultdict[tuple[str, ...], frozenset[str]] = defaultdict(frozenset)
        self._http = PerProcess(lambda: httpx.Client(headers=sent, timeout=timeout))

    def complete(
        self, path: str, body: dict[str, Any], optional: Collection[str] = ("temperature", "seed")
    ) -> Any:
        """Post a request for a turn, without those of `optional` that its model refuses.

        A name does not tell which models do (an Azure deployment may have any), so this asks.
        """
        alike = str(body["model"]), *sorted(body)
        refused = self._refused[alike]
        while True:
            sent = {name: value for name, value in body.items() if name not in refused}
            sent |= {new: body[old] for old, new in _SUCCESSORS.items() if old in refused & {*body}}
            try:
                answer = self.send("POST", path, sent)
            except Refused as refusal:
                if not (named := _named(refusal, optional) & sent.keys()):
                    raise
                refused |= named
            else:
                self._refused[alike] = refused
                return answer

    def send(self, method: str, path: str, body: Any = None, **query: str) -> Any:
        """The JSON that the server answers. A `path` may begin with `../`."""
        url = self._base.copy_with(path=f"{self._base.path.rstrip('/')}/{path}")
        response = self._try(method, url.copy_merge_params(query) if query else url, body)
        if not response.is_success:
            raise self._refusal(response)
        try:
            return response.json()
        except ValueError:
            said = response.text[:_QUOTED_CHARACTERS]
            raise Invalid(
                f"{self.name} did not answer in JSON, so check the URL: {said!r}"
            ) from None

    def close(self) -> None:
        """Close its connections."""
        self._http.get().close()

    def _try(self, method: str, url: httpx.URL, body: Any) -> httpx.Response:
        pauses = iter(self._pauses)
        while True:
            pause = next(pauses, None)
            try:
                response = self._http.get().request(method, url, json=body)
            except httpx.RequestError as error:
                if pause is None or isinstance(error, httpx.TimeoutException):
                    raise Unavailable(f"{self.name} did not answer: {error!r}") from error
            else:
                if pause is None or response.status_code not in _WORTH_RETRYING:
                    return response
                if (pause := _retry_after(response) or pause) > _LONGEST_PAUSE_SECONDS:
                    return response
            time.sleep(pause)

    def _refusal(self, response: httpx.Response) -> Error:
        status = response.status_code
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            return Forbidden(f"{self.name} answered {status}; check api_key")
        message = f"{self.name} answered {status}: {response.text[:_QUOTED_CHARACTERS]!r}"
        if status in _WORTH_RETRYING:
            busy = Busy(message)
            busy.seconds = _retry_after(response)
            return busy
        refusal = Refused(message)
        refusal.status, refusal.said = status, response.text
        return refusal


def _named(refusal: Refused, optional: Collection[str]) -> frozenset[str]:
    """The parameters that a refusal names in quotes, and that a request can do without."""
    if refusal.status not in (httpx.codes.BAD_REQUEST, httpx.codes.UNPROCESSABLE_ENTITY):
        return frozenset()
    quoted = set(re.findall(r"""(?<=['"`])\w+(?=\\?['"`])""", refusal.said))
    replaced = (old for old, new in _SUCCESSORS.items() if {old, new} <= quoted)
    return frozenset([*quoted.intersection(optional), *replaced])


def _retry_after(response: httpx.Response) -> float:
    """The seconds that `Retry-After` asks for, as a number or as a date. 0 if it does not."""
    asked = response.headers.get("retry-after", "")
    if re.fullmatch(r"\d{1,9}(\.\d+)?", asked, re.ASCII):
        return float(asked)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(asked).timestamp() - time.time(), 0.0)
    return 0.0
