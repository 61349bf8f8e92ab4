"""Optional dependencies."""

from importlib.util import find_spec

from rescind_schema.errors import Error


class MissingExtra(Error, ImportError):
    """A feature needs packages that the base install leaves out."""


def require(extra: str, *modules: str) -> None:
    """Raise unless every top-level module named can be imported."""
    missing = [module for module in modules if not _installed(module)]
    if missing:
        size = " On Linux, PyTorch is a 6 GB download." if "torch" in missing else ""
        raise MissingExtra(
            f"this needs the '{extra}' extra ({', '.join(missing)} not installed). "
            f"In a checkout of Rescind, run: pip install '.[{extra}]'.{size}"
        )


def _installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ValueError:  # Once imported, Faust swaps itself for a module with no spec.
        return True
