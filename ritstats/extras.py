"""Libraries that come with an optional extra."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or say how to install the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module}, which comes with the {extra} extra. In your clone of ritstats, "
            f'run: pip install ".[{extra}]"',
            name=module,
        ) from error
