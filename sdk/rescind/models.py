"""Chat models. A model is any callable from a list of messages to the next message."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import httpx

from rescind_schema.errors import Forbidden, Invalid, Unavailable
from rescind_schema.extras import require
from rescind_schema.messages import Message, content_text

__all__ = ["ChatEndpoint", "LocalChat"]

Model = Callable[[list[Message]], Mapping[str, Any]]

# Enough to ride out a restart or a burst of rate limiting; a completion changes nothing, so
# asking again is safe.
_PAUSES_SECONDS = (0.5, 2.0)
_WORTH_RETRYING = frozenset({408, 429, 500, 502, 503, 504})
# An error page may be a whole HTML document.
_QUOTED_CHARACTERS = 300
_THOUGHTS = re.compile(r"^\s*<think>.*?</think>", re.DOTALL)


class ChatEndpoint:
    """A model behind an OpenAI-compatible API, such as vLLM's, Ollama's or llama.cpp's.

    `url` ends where `/chat/completions` begins. It has no default, so that memories go only where
    you send them. `options` (`max_tokens`, `tools`, `seed`, ...) go into every request.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        timeout: float = 120.0,
        **options: Any,
    ) -> None:
        try:
            base = httpx.URL(url)
        except (httpx.InvalidURL, TypeError) as error:
            raise Invalid(f"the model's URL is malformed: {error}") from None
        if base.scheme not in ("http", "https") or not base.host:
            raise Invalid("the model's URL must begin with http:// or https:// and name a host")
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise Invalid("api_key holds a line break or another character that no header takes")
        if options.get("stream"):
            raise Invalid("ChatEndpoint returns whole messages; leave out stream")
        self._url = base.copy_with(path=base.path.rstrip("/") + "/chat/completions")
        # Errors name the server without the password or query, which may hold a key.
        self._server = f"the model at {base.scheme}://{base.netloc.decode()}{base.path}"
        self._request = {"model": model, "temperature": 0, **options}
        headers = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        self._http = httpx.Client(headers=headers, timeout=timeout)

    def __call__(self, messages: Sequence[Mapping[str, Any]]) -> Message:
        response = self._post({**self._request, "messages": [dict(one) for one in messages]})
        if not response.is_success:
            raise self._refusal(response)
        try:
            return dict(response.json()["choices"][0]["message"])
        except (ValueError, LookupError, TypeError):
            raise Invalid(
                f"{self._server} did not answer with a chat completion, so check the URL: "
                f"{response.text[:_QUOTED_CHARACTERS]!r}"
            ) from None

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _post(self, body: Message) -> httpx.Response:
        pauses = iter(_PAUSES_SECONDS)
        while True:
            pause = next(pauses, None)
            try:
                response = self._http.post(self._url, json=body)
            except httpx.RequestError as error:
                if pause is None or isinstance(error, httpx.TimeoutException):
                    raise Unavailable(f"{self._server} did not answer: {error!r}") from error
            else:
                if pause is None or response.status_code not in _WORTH_RETRYING:
                    return response
            time.sleep(pause)

    def _refusal(self, response: httpx.Response) -> Exception:
        status = response.status_code
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            return Forbidden(f"{self._server} answered {status}; check api_key")
        said = f"{self._server} answered {status}: {response.text[:_QUOTED_CHARACTERS]!r}"
        return Unavailable(said) if status in _WORTH_RETRYING else Invalid(said)


class LocalChat:
    """A transformers model in this process, by name or folder. It decodes greedily."""

    def __init__(self, model: str, *, max_tokens: int = 256) -> None:
        require("replay", "torch", "transformers")
        import transformers

        library: Any = transformers
        try:
            self._continues = not library.AutoConfig.from_pretrained(model).is_encoder_decoder
            head = "AutoModelForCausalLM" if self._continues else "AutoModelForSeq2SeqLM"
            self._tokenizer = library.AutoTokenizer.from_pretrained(model)
            self._network = getattr(library, head).from_pretrained(model, dtype="float32")
        except (OSError, ValueError) as error:
            raise Invalid(f"could not load the model {model!r}: {error}") from error
        self._max_tokens = max_tokens

    def __call__(self, messages: Sequence[Mapping[str, Any]]) -> Message:
        plain = [
            {"role": one["role"], "content": content_text(one.get("content"))} for one in messages
        ]
        if self._tokenizer.chat_template:
            prompt = self._tokenizer.apply_chat_template(
                plain, add_generation_prompt=True, return_tensors="pt", return_dict=True
            )
        else:
            prompt = self._tokenizer("\n\n".join(m["content"] for m in plain), return_tensors="pt")
        tokens = self._network.generate(**prompt, max_new_tokens=self._max_tokens, do_sample=False)
        reply = tokens[0, prompt["input_ids"].shape[1] if self._continues else 0 :]
        content = self._tokenizer.decode(reply, skip_special_tokens=True)
        return {"role": "assistant", "content": content}


def ask(model: Model, prompt: str) -> str:
    """The text of a model's reply to one prompt; empty if the reply has none."""
    return reply_text(model, [{"role": "user", "content": prompt}])


def reply_text(model: Model, messages: list[Message]) -> str:
    reply = model(messages)
    if not isinstance(reply, Mapping):
        raise Invalid(f"a model returns a message (a mapping), not a {type(reply).__name__}")
    return _THOUGHTS.sub("", content_text(reply.get("content"))).strip()
