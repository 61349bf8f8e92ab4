"""A model's files, from a folder or from the Hugging Face hub."""

import json
from pathlib import Path
from typing import Any

import huggingface_hub as hub

from rescind_schema.errors import Invalid

_NOT_FOUND = 404


def locate(model: str, name: str) -> Path | None:
    """The file's path, or None if the model has no such file. A cached file needs no network."""
    if Path(model).is_dir():
        path = Path(model, name)
        return path if path.is_file() else None
    try:
        cached = hub.try_to_load_from_cache(model, name)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        return Path(hub.hf_hub_download(model, name))
    except (OSError, ValueError) as error:
        # Only the hub's own "no such file" means absent: after an outage, a default would
        # silently stand in for the model's real settings.
        for cause in (error, error.__cause__):
            if getattr(getattr(cause, "response", None), "status_code", None) == _NOT_FOUND:
                return None
        raise Invalid(
            f"could not fetch {name} of the model {model!r} ({type(error).__name__}); "
            "check the name and the network, or pass a folder that holds the model"
        ) from error


def needed(model: str, name: str) -> Path:
    path = locate(model, name)
    if path is None:
        raise Invalid(f"the model {model!r} has no {name}; name a Hugging Face model or its folder")
    return path


def settings(model: str, name: str) -> Any:
    """A JSON file of the model's, or an empty mapping if it has none."""
    path = locate(model, name)
    return json.loads(path.read_bytes()) if path else {}
