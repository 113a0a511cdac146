"""Each item's nearest neighbours and each user's shortlist, by inner product.

`index` chooses the way. A small job is a plain matrix `product`. A larger one is a compiled `scan`, also
exact. The largest walk a `graph` of similar items, with an effort that is `checked` against the scan.
"""

from pycbf.models.search.index import Index
from pycbf.models.search.matches import Matches

__all__ = ["Index", "Matches"]
