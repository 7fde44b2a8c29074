"""Bit sketches, which find the few rows of a large partition that are worth an exact cosine.

A sketch holds the side of 512 fixed random hyperplanes on which a vector lies. It narrows a search
in two ways, whatever the embedder:

- Where a question lies far from a plane, anything at a high cosine lies on the same side. So a
  search of very many rows with a high floor reads one bit a row for about 30 such planes, and drops
  each row that is on the wrong side of any.
- Two vectors at angle t differ in each bit with probability t / pi, so the rows that are left, or
  all of them under a low floor, are ranked by counting differing bits.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from krites_core.types import Vector

_WORDS, _ROUGH_WORDS = 8, 3
_PLANES = 64 * _WORDS
_SECOND_PASS = 2048
_DEVIATIONS = 4.0
# A row right at the floor is then dropped in about one search in 100, a nearer one far less often.
_SURE_DEVIATIONS = 3.0
# With fewer rows that loss buys nothing: counting bits is as fast.
_SURE_FROM_ROWS = 12_000
_FEWEST_SURE, _MOST_SURE = 12, 48
_GATHERED_BYTES = 1 << 18
# OpenBLAS does a product of up to this many multiplications on the calling thread.
_ONE_THREAD, _TILE = 1 << 18, 32
_BIT_VALUES = np.array([128, 64, 32, 16, 8, 4, 2, 1], np.uint8)

Rows = NDArray[np.intp]
Words = NDArray[np.uint64]


@functools.cache
def _planes(width: int) -> Vector:
    return np.random.default_rng(0).standard_normal((_PLANES, width), dtype=np.float32)


def _heights(vectors: Vector) -> Vector:
    """How far each vector lies above each plane, in standard deviations."""
    # In tiles, since a larger product would wake BLAS threads, which then spin on every core.
    count, width = vectors.shape
    tiles, rows = _planes(width).reshape(-1, _TILE, width).mT, max(_ONE_THREAD // _TILE // width, 1)
    heights = np.empty((count, len(tiles), _TILE), np.float32)
    for at in range(0, count, rows):
        heights[at : at + rows] = (vectors[at : at + rows] @ tiles).swapaxes(0, 1)
    return heights.reshape(count, _PLANES)


def _packed(heights: Vector) -> Words:
    return np.packbits(heights > 0, axis=1).view(np.uint64)


def _sketched(vector: Vector) -> tuple[Vector, Words]:
    """One vector's heights, and its sketch as a column."""
    return _sketched_bytes(vector.astype(np.float32, copy=False).tobytes())


@functools.lru_cache(maxsize=128)
def _sketched_bytes(raw: bytes) -> tuple[Vector, Words]:
    """A question is searched for in each partition, and then added to one."""
    vector = np.frombuffer(raw, np.float32)
    heights: Vector = np.vecdot(_planes(len(vector)), vector)
    return heights, _packed(heights[None]).T


class Sketches:
    """A sketch for each row, kept in the order in which each kind of pass reads it."""

    def __init__(self, capacity: int) -> None:
        capacity = -(-capacity // 64) * 64
        self._by_row = np.zeros((capacity, _WORDS), np.uint64)
        self._by_word = np.zeros((_WORDS, capacity), np.uint64)
        self._by_plane = np.zeros((_PLANES, capacity // 8), np.uint8)
        # A row's bits lie far apart in `_by_plane`, so it is written only once searches read it.
        self._has_planes = False

    def resized(self, capacity: int) -> "Sketches":
        copy = Sketches(capacity)
        kept = min(len(self._by_row), len(copy._by_row))
        copy._by_row[:kept] = self._by_row[:kept]
        copy._by_word[:, :kept] = self._by_word[:, :kept]
        copy._by_plane[:, : kept // 8] = self._by_plane[:, : kept // 8]
        copy._has_planes = self._has_planes
        return copy

    def put(self, start: int, vectors: Vector) -> None:
        sketches = _sketched(vectors[0])[1].T if len(vectors) == 1 else _packed(_heights(vectors))
        self._write(start, sketches)

    def move(self, source: int, target: int) -> None:
        self._write(target, self._by_row[source : source + 1])

    def _write(self, start: int, sketches: Words) -> None:
        end = start + len(sketches)
        self._by_row[start:end], self._by_word[:, start:end] = sketches, sketches.T
        if not self._has_planes:
            if end < _SURE_FROM_ROWS:
                return
            self._has_planes, start = True, 0
        first, last = start // 8, -(-end // 8)
        around = self._by_row[8 * first : 8 * last].view(np.uint8)
        bits = np.unpackbits(around, axis=1).reshape(last - first, 8, _PLANES)
        # `packbits` is slow along any axis but the last.
        self._by_plane[:, first:last] = np.einsum("rbp,b->rp", bits, _BIT_VALUES).T

    def candidates(
        self,
        size: int,
        vector: Vector,
        floor: float,
        count: int,
        skipped: NDArray[np.bool_] | None = None,
    ) -> Rows:
        """Up to `count` of the first `size` rows: the likeliest to be nearest and over `floor`."""
        heights, query = _sketched(vector)
        rows = self._on_the_sure_sides(size, heights, floor) if skipped is None else None
        # With no floor it keeps _SECOND_PASS rows, which pays only if that leaves most out.
        if rows is None and (size > _SECOND_PASS * (1 if floor > 0 else 2) or skipped is not None):
            rows = self._roughly_near(size, query, floor, skipped)
        if rows is not None and len(rows) <= count:
            return rows
        sketches = self._by_word[:, :size] if rows is None else self._by_row.take(rows, axis=0).T
        distances = _differing_bits(sketches, query, np.int32)
        near = (distances <= int(_bit_limit(floor, _PLANES))).nonzero()[0]
        if len(near) > count:
            near = near[distances[near].argpartition(count)[:count]]
        return near if rows is None else rows[near]

    def _on_the_sure_sides(self, size: int, heights: Vector, floor: float) -> Rows | None:
        """The rows that may be at `floor` or more, or None if the planes would not pay."""
        if floor <= 0 or size < _SURE_FROM_ROWS:
            return None
        # At cosine c, a row's height is c times the question's, give or take sqrt(1 - c²).
        least = _SURE_DEVIATIONS * math.sqrt(max(1 - floor * floor, 0)) / floor
        distances = np.abs(heights)
        sure = (distances > least).nonzero()[0]
        if len(sure) < _FEWEST_SURE:
            return None
        if len(sure) > _MOST_SURE:
            sure = distances.argpartition(-_MOST_SURE)[-_MOST_SURE:]
        above = heights[sure] > 0
        planes = self._by_plane.view(np.uint64)
        left = _folded(np.bitwise_and, planes, sure[above])
        left &= ~_folded(np.bitwise_or, planes, sure[~above])
        words = (left != 0).nonzero()[0]
        bits = np.unpackbits(left[words].view(np.uint8)).view(np.bool_).nonzero()[0]
        if len(bits) > max(_SECOND_PASS, size // 16):
            return None
        rows: Rows = (words[bits >> 6] << 6) + (bits & 63)
        return rows[: rows.searchsorted(size)]

    def _roughly_near(
        self, size: int, query: Words, floor: float, skipped: NDArray[np.bool_] | None
    ) -> Rows:
        """The nearest rows by a part of every sketch."""
        # Near neighbours stand out after fewer bits than distant ones.
        words = 2 if floor >= 0.8 else _ROUGH_WORDS
        rough = _differing_bits(self._by_word[:words, :size], query[:words], np.uint8)
        if skipped is not None:
            rough[skipped] = 255
        limit = min(int(_bit_limit(floor, words * 64)), 254)
        near = rough <= limit
        if np.count_nonzero(near) > _SECOND_PASS:
            # A sample tells where about _SECOND_PASS rows end, far faster than a full selection.
            step = size // _SECOND_PASS
            sample = np.sort(rough[::step], kind="stable")
            near = rough <= min(limit, int(sample[_SECOND_PASS // step - 1]))
        rows: Rows = near.nonzero()[0]
        return rows


def _differing_bits(sketches: Words, query: Words, kind: type[np.integer]) -> NDArray[np.integer]:
    """Each sketch is a column, since NumPy is slow along a short last axis."""
    differing = np.bitwise_xor(sketches, query, order="C")
    counts: NDArray[np.integer] = np.add.reduce(np.bitwise_count(differing), 0, kind)
    return counts


def _folded(operator: np.ufunc, planes: Words, chosen: Rows) -> Words:
    """Combines the planes. Short ones are gathered for one call, long ones read in place."""
    gathered = _GATHERED_BYTES // planes[0].nbytes
    result: Words = operator.reduce(planes.take(chosen[:gathered], axis=0), axis=0)
    for plane in chosen[gathered:].tolist():
        operator(result, planes[plane], out=result)
    return result


def _bit_limit(floor: float, bits: int) -> float:
    """The differing bits that a vector at cosine `floor` passes about once in 10,000 times."""
    chance = math.acos(max(floor, -1.0)) / math.pi
    return bits * chance + _DEVIATIONS * math.sqrt(bits * chance * (1 - chance)) + 1
