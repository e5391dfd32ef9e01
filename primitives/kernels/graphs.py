"""What sparse derivatives need of graphs: the sources that each node reaches, and colourings.

A graph is `starts` and `targets`, as the rows of a sparse matrix are. All the arrays are int32.
"""

import numpy as np

from functrans.primitives.kernels.building import Kernel, Pointer, pointer


def reach() -> Kernel:
    """Only a node that is wanted, or is reached by two edges, has its set stored.

    The others are walked through, so a long chain of sums costs its length and not its square.
    """

    def task(words: Pointer, _: int, __: int) -> int:
        starts, targets = pointer(words[0], np.int32, 0), pointer(words[1], np.int32, 0)
        wanted, pool = pointer(words[2], np.int32, 0), pointer(words[3], np.int32, 0)
        begins, sizes = pointer(words[4], np.int32, 0), pointer(words[5], np.int32, 0)
        nodes, count, sources, room, budget = words[8], words[9], words[10], words[11], words[12]
        uses, stack = pointer(words[7], np.int32, 0), pointer(words[7], np.int32, nodes)
        order, cursors = pointer(stack, np.int32, nodes), pointer(stack, np.int32, 2 * nodes)
        for v in range(nodes):
            uses[v] = 0

        ordered = 0
        for k in range(count):
            v = wanted[k]
            depth = 1 if uses[v] == 0 else 0
            uses[v], stack[0], cursors[0] = 2, v, starts[v]
            while depth:
                v, edge = stack[depth - 1], cursors[depth - 1]
                if edge == starts[v + 1]:
                    order[ordered] = v
                    ordered += 1
                    depth -= 1
                    continue
                cursors[depth - 1], w = edge + 1, targets[edge]
                uses[w] = min(uses[w] + 1, 2)
                if uses[w] == 1:
                    stack[depth], cursors[depth] = w, starts[w]
                    depth += 1

        seen, filled = cursors, sources
        for source in range(sources):
            seen[source] = -1
        for k in range(ordered):
            v = order[k]
            if uses[v] < 2 or sizes[v] >= 0:
                continue
            first, largest, depth, stack[0] = filled, v, 1, v
            while depth:
                depth -= 1
                u = stack[depth]
                for edge in range(starts[u], starts[u + 1]):
                    w = targets[edge]
                    if sizes[w] < 0:
                        stack[depth] = w
                        depth += 1
                        continue
                    budget -= sizes[w]
                    if budget < 0 or filled + sizes[w] > room:
                        pointer(words[6], np.int32, 0)[0] = 0
                        return 1
                    largest = w if sizes[w] > sizes[largest] else largest
                    for place in range(begins[w], begins[w] + sizes[w]):
                        source = pool[place]
                        pool[filled] = source
                        filled += seen[source] != v
                        seen[source] = v
            size = filled - first
            if size == sizes[largest]:
                # Nothing was added to that set, so they share it.
                first, filled = begins[largest], first
            begins[v], sizes[v] = first, size
        pointer(words[6], np.int32, 0)[0] = 1
        return 1

    return task


def colour() -> Kernel:
    """First fit, 64 colours at a time, with a bit for each colour that a row already has."""
    none, one = np.uint64(0), np.uint64(1)

    def task(words: Pointer, _: int, __: int) -> int:
        starts, rows = pointer(words[0], np.int32, 0), pointer(words[1], np.int32, 0)
        order, colours = pointer(words[2], np.int32, 0), pointer(words[3], np.int32, 0)
        used = pointer(words[4], np.uint64, 0)
        m, n, waiting, symmetric = words[5], words[6], words[7], words[8]
        for v in range(n):
            colours[v] = -1
        base = 0
        while waiting:
            for w in range(m):
                used[w] = none
            count, waiting = waiting, 0
            for k in range(count):
                v, barred = order[k], none
                for edge in range(starts[v], starts[v + 1]):
                    w = rows[edge]
                    if not symmetric or colours[w] < 0:
                        barred |= used[w]
                    elif colours[w] >= base:
                        # Entries of this row in later colours are read from its own column.
                        own = one << np.uint64(colours[w] - base)
                        barred |= used[w] & (own - one) | own
                    if barred == ~none:
                        break
                if barred == ~none:
                    order[waiting] = v
                    waiting += 1
                    continue
                bit, free = one, base
                while barred & bit:
                    bit, free = bit << one, free + 1
                colours[v] = free
                for edge in range(starts[v], starts[v + 1]):
                    used[rows[edge]] |= bit
            base += 64
        return 1

    return task
