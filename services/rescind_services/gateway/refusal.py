"""The gateway's own no, given before any space is asked."""

from rescind_schema.errors import Error


class Refusal(Error):
    """`name` is one of `wire.PROBLEMS`."""

    def __init__(self, name: str, detail: str) -> None:
        super().__init__(detail)
        self.name = name
