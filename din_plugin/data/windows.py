"""Cuts padded histories out of events that are stored once."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def cut_windows(
    events: np.ndarray, starts: np.ndarray, lengths: np.ndarray, maxlen: int
) -> np.ndarray:
    """`events[start : start + length]` for each row, flat, and padded with zeros to `maxlen`.

    `events` has 4-byte values, and ends with `maxlen` spare rows.

    >>> cut_windows(np.int32([5, 6, 7, 0, 0]), np.array([0, 2]), np.array([2, 1]), 2).tolist()
    [[5, 6], [7, 0]]
    """
    width = events.size // len(events)
    span = maxlen * width
    # Indexing a sliding view copies whole rows, several times faster than indexing each cell.
    windows = sliding_window_view(events.reshape(-1), span)[::width][starts]
    masks = sliding_window_view(np.repeat(np.array([-1, 0], np.int32), span), span)[::width]
    bits = windows.view(np.int32)
    # In pieces, so that the masks stay in the processor's cache.
    step = max(1, (1 << 16) // span)
    for first in range(0, len(starts), step):
        bits[first : first + step] &= masks[maxlen - lengths[first : first + step]]
    return windows
