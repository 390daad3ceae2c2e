"""The recursion of dynamic time warping, in a form that vectorises.

A cell waits for its neighbours in its row and column, but for none on its
antidiagonal. With the second series reversed, an antidiagonal is one flat loop. A
narrow window would make that loop short, so several pairs, the lanes, are interleaved.
"""

import numpy as np

from ..._core.jit import inner_kernel, kernel
from ..._core.typing import Floats, Ints


@kernel
def warp_pairs(
    values: Floats,
    bounds: Ints,
    first: Ints,
    second: Ints,
    window: int,
    diagonal_weight: float,
    euclidean: bool,
    lanes: int,
) -> Floats:
    """Return the distance between series `first[k]` and `second[k]`, for each k.

    Series s is `values[:, bounds[s]:bounds[s + 1]]`, with a row for each variable.
    It is quickest where one first series meets the same few second ones as the last.
    """
    distances = np.empty(len(first))
    y, y_lengths = _interleave(values, bounds, second[:lanes], -1)
    for start in range(0, len(first), lanes):
        stop = start + lanes
        if start and not _same(second[start - lanes : start], second[start:stop]):
            y, y_lengths = _interleave(values, bounds, second[start:stop], -1)
        x, x_lengths = _interleave(values, bounds, first[start:stop], 1)
        totals = _sweep(x, y, x_lengths, y_lengths, window, diagonal_weight, euclidean)
        for lane in range(len(totals)):
            distances[start + lane] = totals[lane]
    return distances


@inner_kernel
def _same(series: Ints, others: Ints) -> bool:
    same = len(series) == len(others)
    for lane in range(len(others)):
        same &= series[lane] == others[lane]
    return same


@inner_kernel
def _interleave(
    values: Floats, bounds: Ints, series: Ints, direction: int
) -> tuple[Floats, Ints]:
    """Return series as (variable, time and lane), padded with zeros, and lengths."""
    lanes = len(series)
    lengths = np.empty(lanes, dtype=np.intp)
    longest = 0
    for lane in range(lanes):
        lengths[lane] = bounds[series[lane] + 1] - bounds[series[lane]]
        longest = max(longest, lengths[lane])
    origin = 0 if direction > 0 else longest - 1
    block = _aligned(len(values) * longest * lanes).reshape((len(values), -1))
    if _same(series[1:], series[:-1]):
        for variable in range(len(values)):
            for time in range(longest):
                value = values[variable, bounds[series[0]] + time]
                for lane in range(lanes):
                    block[variable, _at((origin + direction * time) * lanes, lane)] = (
                        value
                    )
        return block, lengths
    block.fill(0.0)
    for variable in range(len(values)):
        for lane in range(lanes):
            source = bounds[series[lane]]
            for time in range(lengths[lane]):
                target = _at((origin + direction * time) * lanes, lane)
                block[variable, target] = values[variable, _at(source, time)]
    return block, lengths


@inner_kernel
def _aligned(size: int) -> Floats:
    """Return an array that starts a cache line, so that no vector straddles two."""
    room = np.empty(size + 8)
    first = 8 - np.intp(room.ctypes.data) // 8 % 8
    return room[first : first + size]


@inner_kernel
def _at(start: int, offset: int) -> np.uint64:
    """Return an unsigned index: the test for negative ones stops vectorisation."""
    return np.uint64(start + offset)


@inner_kernel
def _sweep(
    x: Floats,
    y: Floats,
    x_lengths: Ints,
    y_lengths: Ints,
    window: int,
    diagonal_weight: float,
    euclidean: bool,
) -> Floats:
    """Fill the band of each lane, and read its total at its own last cell."""
    lanes = len(x_lengths)
    n_rows, n_columns = x.shape[1] // lanes, y.shape[1] // lanes
    totals = np.empty(lanes)
    reach = np.empty(lanes, dtype=np.intp)
    widest, first_end = window, n_rows + n_columns
    for lane in range(lanes):
        reach[lane] = max(window, abs(x_lengths[lane] - y_lengths[lane]))
        widest = max(widest, reach[lane])
        first_end = min(first_end, x_lengths[lane] + y_lengths[lane] - 2)

    # Two antidiagonals take turns, each between two walls. Row i of the new one lies
    # at `new + i * lanes`, over its diagonal neighbour, which no other cell needs.
    slack = (n_rows + n_columns) // 2 + 2
    size = (slack + n_rows + 2) * lanes
    store = _aligned(2 * size)
    new, last = slack * lanes, size + slack * lanes
    for lane in range(lanes):
        store[new + lane] = 0.0
        store[last - lanes + lane] = store[last + lane] = np.inf
    costs = _aligned(n_rows * lanes)
    for step in range(n_rows + n_columns - 1):
        begin = min(n_rows, max(0, step - n_columns + 1, (step - widest + 1) // 2))
        end = max(begin, min(n_rows, step + 1, (step + widest) // 2 + 1))
        start, count = begin * lanes, (end - begin) * lanes
        y_start = (n_columns - 1 - step + begin) * lanes
        # The first cell counts once, whatever the weight of a diagonal step.
        weight = diagonal_weight if step else 1.0
        places = (new + start, last + start - lanes, last + start)
        if len(x) == 1 and widest == window:
            for cell in range(count):
                cost = abs(x[0, _at(start, cell)] - y[0, _at(y_start, cell)])
                _relax(store, places, cell, cost, weight)
        else:
            _local_costs(x, y, start, y_start, count, euclidean, costs)
            if widest > window:
                _close_window(costs, 2 * begin - step, end - begin, reach)
            for cell in range(count):
                _relax(store, places, cell, costs[cell], weight)
        for lane in range(lanes):
            store[_at(new + start - lanes, lane)] = np.inf
            store[_at(new + start + count, lane)] = np.inf
        if step >= first_end:
            for lane in range(lanes):
                if x_lengths[lane] + y_lengths[lane] - 2 == step:
                    totals[lane] = store[new + (x_lengths[lane] - 1) * lanes + lane]
        new, last = last - lanes, new
    return totals


@inner_kernel
def _relax(
    store: Floats,
    places: tuple[int, int, int],
    cell: int,
    cost: float,
    diagonal_weight: float,
) -> None:
    """Reach one cell by the cheapest of the three steps."""
    upper = _at(places[0], cell)
    above, left = store[_at(places[1], cell)], store[_at(places[2], cell)]
    straight = (above if above < left else left) + cost
    diagonal = store[upper] + diagonal_weight * cost
    store[upper] = straight if straight < diagonal else diagonal


@inner_kernel
def _local_costs(
    x: Floats,
    y: Floats,
    x_start: int,
    y_start: int,
    count: int,
    euclidean: bool,
    costs: Floats,
) -> None:
    """Write the norms of the differences along one antidiagonal."""
    squared = euclidean and len(x) > 1
    for cell in range(count):
        costs[cell] = 0.0
    for variable in range(len(x)):
        for cell in range(count):
            gap = x[variable, _at(x_start, cell)] - y[variable, _at(y_start, cell)]
            costs[cell] += gap * gap if squared else abs(gap)
    if squared:
        for cell in range(count):
            costs[cell] = np.sqrt(costs[cell])


@inner_kernel
def _close_window(costs: Floats, first_lag: int, n_rows: int, reach: Ints) -> None:
    """Bar each lane from the cells that are open only for a more unequal pair."""
    for row in range(n_rows):
        for lane in range(len(reach)):
            if abs(first_lag + 2 * row) > reach[lane]:
                costs[_at(row * len(reach), lane)] = np.inf
