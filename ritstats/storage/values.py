"""Plain values as JSON. One of a type that JSON lacks is an object of one entry, which names it."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd


class Values:
    """Containers, labels and small arrays. A subclass adds types."""

    builders: ClassVar[dict[str, Any]] = {
        "tuple": tuple,
        "dict": dict,
        "array": np.array,
        "index": pd.Index,
        "time": pd.Timestamp,
        "interval": lambda parts: pd.Interval(*parts),
    }

    def encode(self, value: Any) -> Any:
        match value:
            case np.generic():
                return self.encode(value.item())
            case None | str() | int() | float():
                return value
            case list() | range() | pd.Series():
                return [self.encode(each) for each in value]
            case tuple():
                return {"tuple": self.encode(list(value))}
            case dict():
                return {"dict": [self.encode([key, each]) for key, each in value.items()]}
            case np.ndarray():
                return {"array": self.encode(value.tolist())}
            case pd.Index():
                return {"index": self.encode(list(value))}
            case pd.Timestamp():
                return {"time": value.isoformat()}
            case pd.Interval():
                return {"interval": self.encode([value.left, value.right, value.closed])}
        raise ValueError(
            f"This fit holds {value!r}, and a {type(value).__name__} cannot be saved. Use text or "
            "numbers for the names and levels of columns, or pickle the fit."
        )

    def decode(self, value: Any) -> Any:
        if isinstance(value, dict):
            ((kind, content),) = value.items()
            return self.build(kind, content)
        return [self.decode(each) for each in value] if isinstance(value, list) else value

    def build(self, kind: str, content: Any) -> Any:
        """The value of a named type, from its content as it was stored."""
        return self.builders[kind](self.decode(content))
