"""The exercises of "Decoding"."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tcutils.ops.checking import Expected, Mismatch, check
from tcutils.ops.decoding_append import append_kv
from tcutils.ops.decoding_operator import decode_attention
from tcutils.ops.rope_operator import rope, rope_table
from tcutils.runtime.arrays import asarray, to_numpy
from tcutils.runtime.configuration import ceil_div
from tcutils.sim.types import WARP
from tcutils.teach.grading import Exercise, Task, Trial, unwritten

_CAPACITY, _LENGTHS = 96, (64, 1, 45, 95)
_PAGE = 4


def _stale(description: str, keys: float = 0, values: float = 0, overflowed: bool = False) -> Trial:
    """`keys` and `values` are what lies past each sequence's length."""
    random, batch = np.random.default_rng(0), len(_LENGTHS)
    q = random.standard_normal((batch, 1, WARP), np.float32) / 4
    k, v = random.standard_normal((2, batch, 1, _CAPACITY, WARP), np.float32)
    lengths = np.array(_LENGTHS, np.int32)
    expected = decode_attention.reference(q, k, v, lengths, scale=1)
    for sequence, length in enumerate(_LENGTHS):
        k[sequence, :, length:], v[sequence, :, length:] = keys, values
    if overflowed:
        v[0, 0, 5, 3] = expected.values[0, 0, 3] = np.inf
    arguments = (_CAPACITY, lengths, q, k, v, unwritten(*q.shape))
    return Trial(description, batch, WARP, arguments, expected)


def _fork(fork: Callable[..., Any]) -> str:
    for length, count in [(8, 2), (10, 3), (3, 2), (23, 4)]:
        _continue_prompt(fork, length, count)
    return "Every continuation is right, and none takes a page that it could have shared."


def _continue_prompt(fork: Callable[..., Any], length: int, count: int) -> None:
    """Fork a prompt, append another token to each continuation, and attend to them all."""
    random, total, dim = np.random.default_rng(length), 40, 64
    order, used = random.permutation(total).tolist(), ceil_div(length, _PAGE)
    rows, copies = fork(order[:used], length, count, order[used:])
    table = np.array(rows)
    case = f"With a prompt of {length} tokens and {count} continuations"
    if table.ndim != 2 or len(table) != count or table.shape[1] * _PAGE <= length:
        raise Mismatch(f"{case}, the table needs {count} rows with room for {length + 1} tokens.")

    whole = random.standard_normal((2, count, 1, length + 1, dim), np.float32)
    whole[:, :, :, :length] = whole[:, :1, :, :length]
    pool = np.full((2, total, 1, _PAGE, dim), np.nan, np.float32)
    for position in range(length):
        pool[:, order[position // _PAGE], :, position % _PAGE] = whole[:, 0, :, position]
    for source, target in copies:
        pool[:, target] = pool[:, source]
    last = table[:, length // _PAGE].tolist()
    if len(set(last)) < count:
        raise Mismatch(f"{case}, two of them would write their next token into the same page.")

    k, v = asarray(pool[0]), asarray(pool[1])
    append_kv(whole[0, :, :, length:], whole[1, :, :, length:], k, v, length, table)
    q = random.standard_normal((count, 1, dim), np.float32)
    check(decode_attention(q, k, v, length + 1, table), decode_attention.reference(q, *whole))
    if (taken := len(np.unique(table))) > (needed := length // _PAGE + count):
        raise Mismatch(f"{case}, the table names {taken} pages, and {needed} are enough.")


def _store(description: str, page_size: int, positions: list[int], spoilt: bool = False) -> Trial:
    random, batch, width = np.random.default_rng(page_size), len(positions), 5
    pages, dim = batch * width, 2 * WARP
    table = random.permutation(pages).reshape(batch, width).astype(np.int32)
    if spoilt:
        table[0], table[1] = -1, pages
    angles = to_numpy(rope_table(width * page_size, dim))
    keys = random.standard_normal((batch, 1, 1, dim), np.float32)
    cache = random.standard_normal((pages, page_size, dim), np.float32)
    turned = rope.reference(keys, angles, positions)
    assert turned.magnitude is not None
    values, magnitude = cache.astype(np.float64), np.zeros(cache.shape)
    for sequence, position in enumerate(positions):
        entry, slot = divmod(position, page_size)
        if 0 <= entry < width and 0 <= (page := table[sequence, entry]) < pages:
            values[page, slot] = turned.values[sequence, 0, 0]
            magnitude[page, slot] = turned.magnitude[sequence, 0, 0]
    arguments = (
        pages,
        page_size,
        width,
        np.array(positions, np.int32),
        table,
        *angles,
        keys,
        cache,
    )
    return Trial(description, batch, WARP, arguments, Expected(values, magnitude, 2))


EXERCISES = (
    Exercise(
        "decoding/stale",
        lambda: [
            _stale("a new cache, of zeros"),
            _stale("a used cache, with infinite values past the lengths", values=np.inf),
            _stale("a used cache, with infinite keys past the lengths", keys=np.inf),
            _stale("a sequence with an infinity of its own", overflowed=True),
        ],
    ),
    Task("decoding/fork", _fork),
    Exercise(
        "decoding/turn_and_store",
        lambda: [
            _store("pages of 16", 16, [0, 15, 16, 79]),
            _store("pages of 3", 3, [7, 14, 2]),
            _store("positions outside the cache", 4, [20, -1, 9, 2**31 - 1]),
            _store("a table with pages that do not exist", 4, [5, 6, 7], spoilt=True),
        ],
    ),
)
