"""A batched matrix product for AVX-512, which reads transposed and repeated operands in place.

A panel of the right operand is copied to where the first cache holds it. Each tile of the result
then stays in registers while the panel passes by.
"""

import functools
import itertools
from typing import NamedTuple

import torch
from llvmlite import ir  # type: ignore[import-untyped]
from torch import Tensor

from zoo.loops.arrays import Array, on_stack, prefetch, vector
from zoo.loops.code import BYTES, Index, Total, below, if_less, pieces, steps
from zoo.loops.compiler import run

#: The most vectors across a panel, and the vectors in all of it.
ACROSS, PANEL = 4, 512
#: The vector registers that a tile may fill, and its most rows.
REGISTERS, TALLEST = 24, 12
#: The tiles in an item of work, which share the copying of its panels.
TILES = 44
#: With fewer items than this, a long sum is cut into parts of at least so many terms.
ITEMS, LONG = 16, 1024


class Layout(NamedTuple):
    """What a loop is compiled for. Strides are in bytes, and a panel's `width` is in numbers."""

    dtype: torch.dtype
    columns: int
    width: int
    tile: int
    last_tile: int
    a_row: int
    a_term: int
    b_term: int
    b_column: int

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def at(self, address: Index) -> Array:
        return Array.at(address, self.dtype)


def multiply(a: Tensor, b: Tensor, addend: Tensor | None = None) -> Tensor:
    """(batch, rows, terms) @ (batch, terms, columns) + `addend`, which broadcasts.

    The tensors must be `readable` and not empty. Autograd records nothing.
    """
    (batch, rows, terms), columns, size = a.shape, b.shape[2], a.itemsize
    if b.shape[:2] != (batch, terms):
        raise RuntimeError(f"shapes {tuple(a.shape)} and {tuple(b.shape)} cannot be multiplied")
    if size < 4 or b.dtype != a.dtype:
        raise RuntimeError(f"a compiled loop cannot multiply {a.dtype} by {b.dtype}")
    # Few columns would leave most lanes empty, and a transposed panel is slow to copy.
    narrow = a.stride(1) == 1 and columns < min(rows, BYTES // size)
    if addend is None and (narrow or (b.stride(2) != 1 and rows < columns)):
        return multiply(b.mT, a.mT).mT
    if b.stride(2) != 1 and rows > TILES * TALLEST:
        b = b.contiguous()
    layout, blocks, parts = _plan(a.dtype, batch, rows, terms, columns, a.stride(), b.stride())
    result = a.new_empty(parts * batch, rows, columns)
    added = [0, 0, 0]
    if addend is not None:
        addend = addend.expand(batch, rows, columns)
        addend = addend if addend.stride(2) == 1 or columns == 1 else addend.contiguous()
        added = [addend.data_ptr(), addend.stride(0) * size, addend.stride(1) * size]
    operands = [a.data_ptr(), a.stride(0) * size, b.data_ptr(), b.stride(0) * size]
    sizes = [batch, rows, terms, blocks, pieces(terms, parts)]
    items = parts * batch * blocks * pieces(columns, layout.width)
    largest = max(a, b, result, key=Tensor.numel)
    run(_loop, layout, items, largest, *operands, *added, result.data_ptr(), *sizes)
    return result if parts == 1 else result.view(parts, batch, rows, columns).sum(0)


@functools.lru_cache(maxsize=1024)
def _plan(
    dtype: torch.dtype, batch: int, rows: int, terms: int, columns: int, a: tuple, b: tuple
) -> tuple[Layout, int, int]:
    """The layout, the number of blocks of rows, and the number of parts of the sum."""
    size = dtype.itemsize
    vectors = pieces(columns * size, BYTES)
    panels = pieces(vectors, ACROSS)
    across = pieces(vectors, panels)
    tile = pieces(rows, pieces(rows, min(TALLEST, REGISTERS // across)))
    blocks = pieces(rows, TILES * tile)
    parts = max(1, min(ITEMS // (batch * blocks * panels), terms // LONG))
    strides = (size * stride for stride in (*a[1:], *b[1:]))
    layout = Layout(dtype, columns, across * BYTES // size, tile, rows % tile, *strides)
    return layout, blocks, parts


class _Block(NamedTuple):
    """The work of one panel: result = a @ panel + addend, from the addresses of their first rows.

    `columns` of the panel belong to the result. The next panel lies at `ahead`.
    """

    a: Index
    panel: Index
    addend: Index
    addend_row: Index
    result: Index
    terms: Index
    columns: Index
    ahead: Index


def _loop(layout: Layout, first: Index, last: Index, _: object, *arguments: Index) -> None:
    """An item is a panel's width of a block of rows, for one part of the sum."""
    size, width, tile = layout.itemsize, layout.width, layout.tile
    builder, result_row = first.builder, layout.columns * size
    a, a_batch, b, b_batch, addend, addend_batch, addend_row, result = arguments[:8]
    batch, rows, terms, blocks, span = arguments[8:]
    panel, panels = on_stack(builder, PANEL * BYTES), pieces(layout.columns, width)
    depth, zeros = PANEL * BYTES // (width * size), on_stack(builder, width * size)
    layout.at(zeros).clear(zeros.of(width))
    for item in steps(first, last):
        column, top = item % panels * width, item // panels % blocks * (TILES * tile)
        matrix = item // panels // blocks
        sample, start = matrix % batch, matrix // batch * span
        bottom, stop = (top + TILES * tile).at_most(rows), (start + span).at_most(terms)
        columns = column * -1 + layout.columns
        target = result + matrix * rows * result_row + column * size
        # The first part of a sum starts from the addend, if there is one.
        given = if_less(start, 1, addend, 0)
        initial = if_less(given, 1, zeros, addend + sample * addend_batch + column * size)
        for term in steps(start, stop, depth):
            count = (stop - term).at_most(depth)
            right = b + sample * b_batch + term * layout.b_term + column * layout.b_column
            down = count * layout.b_term
            block = _Block(
                a + sample * a_batch + term * layout.a_term,
                panel,
                if_less(start, term, target, initial),
                if_less(start, term, result_row, if_less(given, 1, 0, addend_row)),
                target,
                count,
                columns,
                right + (down if panels == 1 else if_less(term + depth, stop, down, width * size)),
            )
            _copy_panel(layout, right, block)
            whole = bottom - (bottom - top) % tile
            for row in steps(top, whole, tile):
                _tile(layout, block, row, tile)
            if layout.last_tile:
                for row in steps(whole, bottom, tile):
                    _tile(layout, block, row, layout.last_tile)


def _copy_panel(layout: Layout, b: Index, block: _Block) -> None:
    at, size, lanes = layout.at, layout.itemsize, BYTES // layout.itemsize
    masks = _masks(layout, block.columns)
    for term in steps(0, block.terms):
        source, target = b + term * layout.b_term, block.panel + term * (layout.width * size)
        for i, mask in enumerate(masks):
            if layout.b_column == size:
                at(target + i * BYTES).write(at(source + i * BYTES).read(lanes, mask))
            elif mask is not None:
                at(target + i * BYTES).clear(term.of(lanes))
        if layout.b_column != size:
            for n in steps(0, block.columns.at_most(layout.width)):
                at(target + n * size).write(at(source + n * layout.b_column).read(1))


def _tile(layout: Layout, block: _Block, row: Index, height: int) -> None:
    at, size, lanes = layout.at, layout.itemsize, BYTES // layout.itemsize
    across, a = layout.width // lanes, block.a + row * layout.a_row
    sums = [Total(row.builder, vector(layout.dtype, lanes)) for _ in range(height * across)]
    ahead = block.ahead + row // layout.tile % across * BYTES
    for term in steps(0, block.terms):
        line = block.panel + term * (layout.width * size)
        right = [at(line + j * BYTES).read(lanes) for j in range(across)]
        prefetch(ahead + term * layout.b_term)
        prefetch(_soon(layout, block, row, term))
        for i in range(height):
            left = at(a + term * layout.a_term + i * layout.a_row).broadcast()
            for j in range(across):
                sums[i * across + j].add(left * right[j])
    masks, wide = _masks(layout, block.columns), layout.columns > 4 * layout.width
    step = size * (layout.width if wide else 2 * height * layout.columns)
    # All loads come first: one would wait for an earlier store to the same place in another page.
    places = list(itertools.product(range(height), range(across)))
    for (i, j), total in zip(places, sums, strict=True):
        source = block.addend + (row + i) * block.addend_row + j * BYTES
        total.add(at(source).read(lanes, masks[j]))
        prefetch(source + step)
    for (i, j), total in zip(places, sums, strict=True):
        target = block.result + (row + i) * (layout.columns * size) + j * BYTES
        at(target).write(total.value(), masks[j])
        prefetch(target + step)


def _soon(layout: Layout, block: _Block, row: Index, term: Index) -> Index:
    """A line of the left operand that a later tile reads. Together, the terms reach all of them."""
    if layout.a_term == layout.itemsize:
        if layout.a_row > 8 * BYTES:
            return block.a + (row + layout.tile + term % 8) * layout.a_row + term // 8 * BYTES
        return block.a + (row + 2 * layout.tile) * layout.a_row + term * layout.tile * layout.a_term
    if layout.a_term > ACROSS * BYTES:
        return block.a + row * layout.a_row + term * layout.a_term + 2 * BYTES
    return block.a + (block.terms + term) * layout.a_term + row // layout.tile % ACROSS * BYTES


def _masks(layout: Layout, columns: Index) -> list[ir.Value | None]:
    """For each vector across a panel, its lanes among `columns`: None if always all of them."""
    lanes, fewest = BYTES // layout.itemsize, (layout.columns - 1) % layout.width + 1
    return [
        None if first + lanes <= fewest else below(range(lanes), columns - first)
        for first in range(0, layout.width, lanes)
    ]
