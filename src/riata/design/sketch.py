"""A dense matrix rounded to 16 bits, whose products are quick and have a known worst error.

Checking solutions against all columns takes most of the time on wide data, yet for nearly every
column three digits settle the matter.

Each block of h rows of a column x, or of a vector r, is scaled to length Q and rounded to whole
numbers, which moves it by at most `sqrt(h) / 2`. By Cauchy and Schwarz, `x . r` is then off by at
most about `|x| |r| sqrt(h) / Q`, and no sum of products passes `Q^2`, so 32 bits hold it.
"""

import numpy as np

from riata.arrays import Array, Floats
from riata.runtime.jit import kernel
from riata.runtime.lanes import WORD_LANES, add_pairs, aligned_empty, load, store, zero

BLOCK = 256  # rows
PANEL = 2 * WORD_LANES  # columns that lie together
_LENGTH = 32_000.0
_PAIRS = BLOCK // 2  # a word holds the entries of two rows


@kernel
def _word(first: float, second: float) -> np.int32:
    return np.int32((np.int32(np.rint(first)) & 0xFFFF) | (np.int32(np.rint(second)) << 16))


@kernel
def _round_columns(tile: Floats, words: Array, start: int, lengths: Floats) -> None:
    """Enter the columns of a block of rows in `words` (panels, pairs, PANEL), from pair `start`."""
    (height, width), gains = tile.shape, np.empty(tile.shape[1])
    for i in range(height):
        row = tile[i]
        for j in range(width):
            lengths[j] += row[j] * row[j]
    for j in range(width):
        lengths[j] = np.sqrt(lengths[j])
        gains[j] = _LENGTH / lengths[j] if lengths[j] > 0 else 0.0
    line = np.empty(width + PANEL, np.int32)
    for pair in range((height + 1) // 2):
        upper, lower = tile[2 * pair], tile[min(2 * pair + 1, height - 1)]
        for j in range(width):
            line[j] = _word(upper[j] * gains[j], lower[j] * gains[j])
        for panel in range(-(-width // PANEL)):
            store(words[panel, start + pair], 0, load(line, 2 * panel))
            store(words[panel, start + pair], 1, load(line, 2 * panel + 1))


@kernel
def _round_rows(A: Floats, words: Array, start: int, lengths: Floats) -> None:
    """The same for the rows of A, any number of them to a panel. An odd end is paired with 0."""
    (count, size), panel = A.shape, words.shape[2]
    line = np.empty(size + 1, np.int16)
    pairs, line[size] = line[: (size + 1) // 2 * 2].view(np.int32), 0
    for j in range(count):
        row, squares = A[j], 0.0
        for i in range(size):
            squares += row[i] * row[i]
        lengths[j] = np.sqrt(squares)
        gain = _LENGTH / lengths[j] if squares > 0 else 0.0
        for i in range(size):
            line[i] = np.int32(np.rint(row[i] * gain))
        target, lane = words[j // panel, start:], np.uint64(j % panel)
        for pair in range(len(pairs)):
            target[pair, lane] = pairs[pair]


@kernel
def _multiply(
    words: Array, steps: Array, vectors: Array, sizes: Array, first: int, last: int, out: Array
) -> None:
    """Panels `first:last` of the product, four vectors at once, in units of `steps` by `sizes`."""
    sums, totals = np.empty(4 * PANEL, np.int32), np.empty((len(vectors) * 4, PANEL), np.float32)
    for panel in range(first, last):
        for block in range(len(steps)):
            x, step = words[panel, block * _PAIRS :], steps[block, panel * PANEL :]
            for group in range(len(vectors)):
                r = vectors[group, block * _PAIRS :]
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zero(words)
                for i in range(min(len(x), _PAIRS)):
                    a, b = load(x, 2 * i), load(x, 2 * i + 1)
                    a0, b0 = add_pairs(a0, a, r[i, 0]), add_pairs(b0, b, r[i, 0])
                    a1, b1 = add_pairs(a1, a, r[i, 1]), add_pairs(b1, b, r[i, 1])
                    a2, b2 = add_pairs(a2, a, r[i, 2]), add_pairs(b2, b, r[i, 2])
                    a3, b3 = add_pairs(a3, a, r[i, 3]), add_pairs(b3, b, r[i, 3])
                for place, total in enumerate((a0, b0, a1, b1, a2, b2, a3, b3)):
                    store(sums, place, total)
                for lane in range(4):
                    u = 4 * group + lane
                    size, own, target = sizes[block, u], sums[lane * PANEL :], totals[u]
                    for j in range(len(target)):
                        before = target[j] if block else np.float32(0)
                        target[j] = before + np.float32(own[j]) * step[j] * size
        for u in range(len(out)):
            target, source = out[u, panel * PANEL : (panel + 1) * PANEL], totals[u]
            for j in range(len(target)):
                target[j] = source[j]


class Sketch:
    """`enter` every tile, then `finish`. Products are of the columns times their `factors`."""

    factors: Floats  # which scale each column to length 1

    def __init__(self, n: int, p: int) -> None:
        self.p, self.panels = p, -(-p // PANEL)
        self.words = aligned_empty((self.panels, (n + 1) // 2, PANEL), np.int32)
        self.lengths = np.zeros((-(-n // BLOCK), self.panels * PANEL))
        # The last term covers rounding in single precision.
        self.error = (1.01 * np.sqrt(min(n + 1, BLOCK)) / _LENGTH) + 2e-7 * (4 + len(self.lengths))

    def enter(self, rows: slice, columns: slice, tile: Floats) -> None:
        """A tile starts at a whole block and a whole panel, and is at most one block high."""
        place = self.words[columns.start // PANEL :], rows.start // 2
        lengths = self.lengths[rows.start // BLOCK, columns]
        if tile.flags.c_contiguous:
            _round_columns(tile, *place, lengths)
        else:
            _round_rows(tile.T, *place, lengths)

    def finish(self) -> bool:
        """Says whether the sketch is sound: no square overflowed."""
        whole = np.sqrt(np.einsum("ij,ij->j", self.lengths, self.lengths))
        if not whole.max() < 1e150:
            return False
        factors = 1 / np.where(whole > 0, whole, 1.0)
        self.steps = (self.lengths * (factors / _LENGTH)).astype(np.float32)
        self.factors = factors[: self.p]
        return True

    def rounded(self, R: Floats) -> tuple[Array, Array]:
        """Vectors in the form that `multiply` takes."""
        vectors = np.zeros((-(-len(R) // 4), self.words.shape[1], 4), np.int32)
        lengths = np.zeros((len(self.steps), 4 * len(vectors)))
        for block, own in enumerate(lengths):
            part = np.ascontiguousarray(R[:, block * BLOCK : (block + 1) * BLOCK])
            _round_rows(part, vectors, block * _PAIRS, own)
        return vectors, (lengths / _LENGTH).astype(np.float32)

    def multiply(self, rounded: tuple[Array, Array], out: Array, columns: slice) -> None:
        """Put these columns of `R @ X` in `out`, which is single and may be one column wider."""
        panels = columns.start // PANEL, -(-columns.stop // PANEL)
        _multiply(self.words, self.steps, *rounded, *panels, out)

    def slack(self, R: Floats) -> Floats:
        """For each vector, the most that any of its products can be off."""
        return self.error * np.sqrt(np.einsum("ij,ij->i", R, R)) + 1e-30  # type: ignore[no-any-return]
