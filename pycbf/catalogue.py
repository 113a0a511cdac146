"""The items and users of a recommender, as the jobs hold them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from pycbf.histories import Histories

Key = int | str | UUID
GONE = -1  # in place of a row or a slot


@dataclass(frozen=True)
class Catalogue:
    """One entry for each item, in the order in which ties break."""

    keys: list[Key]
    slots: NDArray[np.int32]
    tenants: list[str]
    digests: list[int]
    listed: NDArray[np.bool_]  # may be recommended now
    dormant: NDArray[np.bool_]  # ineligible but not expired, so it may be back at any moment

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def rows(self) -> dict[Key, int]:
        return {key: row for row, key in enumerate(self.keys)}

    @cached_property
    def tenant_rows(self) -> dict[str, NDArray[np.intp]]:
        return rows_by_tenant(self.tenants)


class Snapshot(NamedTuple):
    """What a shortlist keeps of the history that it was ranked for. The arrays stay in their binary format."""

    user_id: Key
    tenant: str
    fingerprint: Decimal
    anchor: datetime | None
    marks: bytes
    item_ids: bytes
    weights: bytes


@dataclass(frozen=True)
class Users:
    """A user in several tenants has a row in each."""

    snapshots: list[Snapshot]
    histories: Histories

    def __len__(self) -> int:
        return len(self.snapshots)


def rows_by_tenant(tenants: Iterable[str]) -> dict[str, NDArray[Any]]:
    rows = defaultdict(list)
    for row, tenant in enumerate(tenants):
        rows[tenant].append(row)
    return {tenant: np.array(members, np.intp) for tenant, members in rows.items()}
