"""The progress bar of long jobs."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], label: str) -> Iterable[Item]:
    """Show a bar once the job has taken two seconds, and remove it at the end."""
    # Not tqdm.auto, which warns in a notebook that lacks ipywidgets.
    return tqdm(items, desc=label, delay=2, leave=False)
