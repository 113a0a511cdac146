"""The stored items in memory, kept up to date by reading only the slots that are new."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from pycbf.catalogue import Catalogue
from pycbf.model import Model
from pycbf.models.options import Strategy, StrategyOptions
from pycbf.models.signals import Signals
from pycbf.store.reading import State, key_order, read_state, read_vectors
from pycbf.store.signals import by_row, read_signals
from pycbf.store.writing import Writer
from pycbf.vectors import Vectors

_SIGNALS_OF_ITEMS = ("links", "history_factors", "factors", "prior", "warmth")


@dataclass(frozen=True)
class Mirror:
    state: State
    catalogue: Catalogue
    vectors: Vectors
    options: StrategyOptions  # as trained
    signals: Signals | None  # with links from origins
    origins: NDArray[np.int32]

    @classmethod
    def read(cls, writer: Writer, earlier: Self | None = None) -> Self:
        """Takes a writer for its lock, without which the statements could see different models."""
        cursor, recommender = writer.cursor, writer.recommender
        state = read_state(cursor, recommender)
        if earlier is None or earlier.state.fitted_at != state.fitted_at:
            catalogue, vectors = read_vectors(cursor, recommender)
            return cls(state, catalogue, vectors, *read_signals(cursor, recommender, vectors))
        if earlier.state.last_slot == state.last_slot:
            return replace(earlier, state=state)

        catalogue, vectors = read_vectors(cursor, recommender, earlier.state.last_slot)
        options, signals, origins = read_signals(cursor, recommender, vectors, earlier.state.last_slot)
        order = key_order(cursor, recommender, np.append(earlier.catalogue.slots, catalogue.slots))

        def joined(old: Any, new: Any, names: Any = None) -> Any:
            names = names or [field.name for field in fields(old)]
            return replace(old, **{name: _picked(getattr(old, name), getattr(new, name), order) for name in names})

        return cls(
            state,
            joined(earlier.catalogue, catalogue),
            joined(earlier.vectors, vectors),
            options,
            signals and joined(earlier.signals, signals, _SIGNALS_OF_ITEMS),
            _picked(earlier.origins, origins, order) if signals else origins,
        )

    def model(self, strategy: Strategy | None = None) -> Model:
        """For the strategy that the neighbours were made for, unless another is named."""
        if self.signals is None:
            return Model(self.catalogue, self.vectors, self.options)
        options = self.options.model_copy(update={"strategy": strategy or self.options.strategy})
        signals = replace(self.signals, links=by_row(self.signals.links, self.origins))
        return Model(self.catalogue, self.vectors, options, signals)


def _picked(old: Any, new: Any, order: NDArray[np.intp]) -> Any:
    """Some of the rows of `old` and then `new`."""
    if isinstance(old, list):
        return list(map((old + new).__getitem__, order.tolist()))
    return (vstack([old, new], format="csr") if isinstance(old, csr_array) else np.concatenate([old, new]))[order]
