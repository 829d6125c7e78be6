"""Pages of a collection, by a cursor that stays right while items come and go."""

import heapq
from collections.abc import Mapping
from typing import TypeVar

from adx_shim import limits

T = TypeVar("T")


def page(items: Mapping[str, T], token: str, size: int) -> tuple[list[T], str]:
    """Return the items whose keys follow `token`, and the next token, which is empty at the end."""
    size = min(size, limits.MAX_PAGE_SIZE)
    keys = heapq.nsmallest(size + 1, (key for key in items if key > token))
    return [items[key] for key in keys[:size]], keys[size - 1] if len(keys) > size else ""
