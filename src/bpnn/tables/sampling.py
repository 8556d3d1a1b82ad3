"""An even sample of rows that pass by once, in bounded memory."""

import numpy as np
import pandas as pd

MOST_ROWS, FEWEST_ROWS, MOST_CELLS = 200_000, 2000, 4_000_000


class RowSample:
    """Each row draws a random key, and those with the lowest stay. A small table stays whole."""

    def __init__(self) -> None:
        self.n_seen = 0
        self._rng = np.random.default_rng(0)
        self._frames: list[pd.DataFrame] = []
        self._keys, self._threshold = np.zeros(0), 1.0

    def add(self, frame: pd.DataFrame) -> None:
        keys = self._rng.random(len(frame))
        self.n_seen += len(frame)
        self._size = min(max(MOST_CELLS // frame.shape[1], FEWEST_ROWS), MOST_ROWS)
        self._frames.append(frame if self._threshold == 1 else frame[keys < self._threshold])
        self._keys = np.concatenate([self._keys, keys[keys < self._threshold]])
        if len(self._keys) > 1.25 * self._size or len(self._frames) > 100:
            self._frames = [self.frame()]

    def frame(self) -> pd.DataFrame:
        """Return the rows in their order, with their index."""
        if len(self._keys) > self._size:
            self._threshold = np.partition(self._keys, self._size)[self._size]
            stays = self._keys < self._threshold
            by_frame = np.split(stays, np.cumsum([len(frame) for frame in self._frames])[:-1])
            self._frames = [frame[own] for frame, own in zip(self._frames, by_frame, strict=True)]
            self._keys = self._keys[stays]
        return pd.concat(self._frames)
