"""The second half of a sync: making the neighbours take account of the new slots, so that calls need not."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pycbf.merging import Links, find_links, merged
from pycbf.model import Model
from pycbf.store.lists import read_cutoffs, read_neighbours, write_neighbours
from pycbf.store.mirror import Mirror
from pycbf.store.reading import Sizes, State, one_row, read_state
from pycbf.store.registry import Recommender
from pycbf.store.statements import Connection
from pycbf.store.writing import Writer, writing

_ITEMS = 1000  # linked in one transaction


@dataclass
class Linker:
    """Keeps the model in memory from one call to the next."""

    _mirror: Mirror | None = None
    # For each kind, by slot. A list's last score never falls, so an old value only makes for a needless merge.
    _cutoffs: dict[bool, NDArray[np.int32]] = field(default_factory=dict)

    def holds(self, state: State) -> bool:
        """Whether the model in memory comes from that fit."""
        return self._mirror is not None and self._mirror.state.fitted_at == state.fitted_at

    def link(self, connection: Connection, recommender: Recommender) -> None:
        """Link every slot that there is now, unless another job does so first."""
        while not self._attempt(connection, recommender):
            pass

    def _attempt(self, connection: Connection, recommender: Recommender) -> bool:
        with writing(connection, recommender) as writer:
            size = Sizes(*one_row(writer.cursor, recommender, "sizes")).neighbours
            mirror = self._catch_up(writer)
        state, slots = mirror.state, mirror.catalogue.slots
        if state.linked_slot == state.last_slot:
            return True

        model, linked = mirror.model(), state.linked_slot
        new = np.flatnonzero(slots > linked)
        for rows in np.array_split(new[np.argsort(slots[new])], len(new) // _ITEMS + 1):
            kinds = model.kinds if len(rows) else []
            links = {kind: find_links(model, kind, rows, self._by_row(kind, slots), size) for kind in kinds}
            with writing(connection, recommender) as writer:
                now = read_state(writer.cursor, recommender)
                if (now.fitted_at, now.linked_slot) != (state.fitted_at, linked):
                    return False
                for blended, some in links.items():
                    _publish(writer, model, blended, rows, some, size)
                linked = int(slots[rows[-1]]) if len(rows) and slots[rows[-1]] < slots.max() else state.last_slot
                writer.run("write_linked_slot", [linked])
                tenants = model.catalogue.tenant_rows
                writer.run("write_tenant_sizes", [list(tenants), [len(members) for members in tenants.values()]])
        return True

    def _catch_up(self, writer: Writer) -> Mirror:
        mirror = Mirror.read(writer, self._mirror)
        if not self.holds(mirror.state):
            self._cutoffs = {kind: np.empty(0, np.int32) for kind in (False, True)[: 1 + bool(mirror.signals)]}
        for blended, known in self._cutoffs.items():
            more = read_cutoffs(writer, blended, len(known) - 1, mirror.state.linked_slot)
            self._cutoffs[blended] = np.append(known, more)
        self._mirror = mirror
        return mirror

    def _by_row(self, blended: bool, slots: NDArray[np.int32]) -> NDArray[np.int32]:
        return np.append(self._cutoffs[blended], np.int32(0)).take(slots, mode="clip")


def _publish(writer: Writer, model: Model, blended: bool, rows: NDArray[np.intp], links: Links, size: int) -> None:
    write_neighbours(writer, model.catalogue, rows, blended, links.own, new=True)
    lists = merged(read_neighbours(writer, model.catalogue, links.others, blended, size), links.additions)
    write_neighbours(writer, model.catalogue, links.others, blended, lists, new=False)
