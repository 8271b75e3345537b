"""Whether one model is better than another, from their results on the same items."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_Z_95 = 1.959964


def compare(baseline: ArrayLike, tuned: ArrayLike) -> dict[str, Any]:
    """Each holds a credit for every item, such as 1 for right and 0 for wrong.

    The 95% interval is Agresti and Min's for paired proportions: a normal one, after adding half an item to each of
    the four outcomes. A plain or bootstrap interval has no width when all of a few items move alike.
    """
    before, after = np.asarray(baseline, dtype=np.float64), np.asarray(tuned, dtype=np.float64)
    changes, padded = after - before, len(after) + 2
    centre = changes.sum() / padded
    margin = _Z_95 * math.sqrt(np.square(changes).sum() + 1 - padded * centre**2) / padded
    low, high = max(-1.0, centre - margin), min(1.0, centre + margin)
    return {
        "samples": len(after),
        "before": float(before.mean()),
        "after": float(after.mean()),
        "change": float(changes.mean()),
        "interval": [float(low), float(high)],
        "outcome": "better" if low > 0 else "worse" if high < 0 else "unclear",
    }
