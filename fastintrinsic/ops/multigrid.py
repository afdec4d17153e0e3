"""A multigrid preconditioner for the Poisson problem with any weights, zeros among them.

The first levels are grids, which merge 2×2 blocks and run on vectors. As soon as a block would merge nodes
that are not tied to each other (across a thin wall, in speckle, or through weak weights), or the grid is
small, the levels become graphs whose groups follow the links. Those take up to two conjugate-gradient steps
per visit (the K-cycle of Notay and Vassilevski), which keeps the iterations few whatever the shape.
"""

from collections.abc import Callable

import numpy as np

from fastintrinsic.kernels import poisson_coarsening, poisson_graph, poisson_grid
from fastintrinsic.kernels.poisson_grid import PITCH_MULTIPLE, RING_ROWS
from fastintrinsic.ops.arrays import aligned_empty
from fastintrinsic.runtime.threads import Outcome, spread

_GRAIN_PIXELS = 200_000
_SMALLEST_GRID = 50_000
_SMALLEST_REVISITED = 100
_PIXELS_PER_GROUP, _NODES_PER_GROUP = 4, 4
# A constant on each group takes about twice the energy of the smooth error that it stands for.
_BLOCK_GAIN, _GROUP_GAIN = 2.0, 1.7


def _group(graph: tuple, count: int, size: int) -> tuple[np.ndarray, tuple]:
    """The group of each of a graph's ``count`` nodes, and the graph of the groups."""
    dtype, search = graph[2].dtype, poisson_coarsening.SEARCH_NODES
    groups = np.zeros(count, np.uint32)
    scratch = np.zeros(count, dtype), np.zeros(count + 1, dtype), np.empty(search, np.intp), np.empty(search)
    count = poisson_coarsening.group_nodes(graph, size, groups, scratch)
    # Merging linked nodes keeps a graph planar, so there are fewer than 3 edges to a node.
    coarse = np.zeros(count + 1, np.uint32), np.empty(6 * count, np.uint32), np.empty(6 * count, dtype), 0
    lists = np.empty_like(groups), np.zeros(count, np.uint32), np.zeros(count, np.uint32)
    poisson_coarsening.contract(graph, groups, coarse, lists)
    return groups, coarse


class _Graph:
    """A level that is a graph: `solve` turns `loads` into `values`. Node 0 stands for those without links."""

    def __init__(self, graph: tuple, revisit_below: float) -> None:
        count, links = len(graph[0]) - 1, int(graph[0][-1]) // 2
        self.edges = *np.empty((2, links), np.uint32), np.empty(links, graph[2].dtype), np.zeros(count)
        poisson_coarsening.list_edges(graph, self.edges)
        # Visits double only where the work has shrunk by more than that, so a cycle's cost stays linear.
        self.is_revisited = _SMALLEST_REVISITED < links <= revisit_below
        self.loads, self.values, self.correction = np.zeros((3, count))
        self.coarse = None
        if links:
            self.groups, graph = _group(graph, count, _NODES_PER_GROUP)
            self.coarse = _Graph(graph, links / 2.8 if self.is_revisited else revisit_below)

    def solve(self) -> None:
        if self.coarse is None:
            return
        energy = 0.0
        for visit in range(1 + self.is_revisited):
            if visit:
                poisson_graph.subtract_product(self.edges, self.values, self.loads)
            poisson_graph.sweep_down(self.edges, self.loads, self.correction, self.groups, self.coarse.loads)
            self.coarse.solve()
            poisson_graph.sweep_up(self.edges, self.correction, self.groups, self.coarse.values)
            energy = poisson_graph.conjugate_step(
                self.edges, self.correction, self.loads, self.values, energy
            )


class Grid:
    """A level that is a grid, in the layout of `fastintrinsic.kernels.poisson_grid`.

    After `coarsen`, `solve` turns `loads` into approximate `values`.
    """

    def __init__(self, across: np.ndarray, down: np.ndarray, dtype: np.dtype, threads: int) -> None:
        self.height, self.width, self.dtype, self.threads = len(across), down.shape[1], dtype, threads
        self.pitch = ((self.width + 1) // 2 // PITCH_MULTIPLE + 1) * PITCH_MULTIPLE
        self.shape = 2, self.height + self.height % 2 + 2, self.pitch
        self.weights = self.zeros(4)
        self.across, self.down = self.weights.reshape(2, -1)
        self.fill(self.across, across)
        self.fill(self.down, down)
        self.links = self.across, self.down, self.pitch

    def zeros(self, planes: int = 2, dtype: type | None = None) -> np.ndarray:
        """A flat array of so many planes."""
        array = aligned_empty((planes * self.shape[1] * self.pitch,), dtype or self.dtype)
        array.fill(0)
        return array

    def fill(self, flat: np.ndarray, image: np.ndarray) -> None:
        """Copy an image that starts at the top left pixel into the grid's layout."""
        for parity, plane in enumerate(flat.reshape(self.shape)):
            columns = image[:, parity::2]
            plane[1 : len(image) + 1, : columns.shape[1]] = columns

    def image(self, flat: np.ndarray) -> np.ndarray:
        """The inverse of `fill`."""
        interleaved = np.moveaxis(flat.reshape(self.shape)[:, 1 : self.height + 1], 0, -1)
        return interleaved.reshape(self.height, -1)[:, : self.width]

    def on_rows(self, work: Callable[[tuple[int, int]], Outcome]) -> list[Outcome]:
        """Call ``work((start, stop))`` on the threads' shares of the rows."""
        grain = max(32, _GRAIN_PIXELS // self.width)
        return spread(lambda *rows: work(rows), self.height, self.threads, grain=grain)

    def coarsen(self, *, blocks: bool) -> None:
        """Build the levels below this one; without ``blocks`` they are all graphs."""
        graph = np.empty(0, np.uint32), np.empty(0, np.uint32), self.weights, self.pitch
        self.coarse: Grid | _Graph
        queue = np.empty(poisson_coarsening.SEARCH_NODES, np.intp)
        is_large = self.height * self.width > _SMALLEST_GRID
        if blocks and is_large and poisson_coarsening.blocks_are_whole(graph, queue):
            across, down = self.across.reshape(self.shape), self.down.reshape(self.shape)
            width = (self.width + 1) // 2
            between_columns = across[1, 1:-1:2, : width - 1] + across[1, 2::2, : width - 1]
            between_rows = down[0, 2:-2:2, :width] + down[1, 2:-2:2, :width]
            self.coarse = Grid(between_columns, between_rows, self.dtype, self.threads)
            self.coarse.weights /= _BLOCK_GAIN
            self.coarse.coarsen(blocks=True)
        else:
            groups, graph = _group(graph, len(self.across), _PIXELS_PER_GROUP)
            even, odd = groups.reshape(self.shape)
            self.red_groups = np.where(np.arange(len(even))[:, None] % 2, even, odd).ravel()
            del groups, even, odd
            self.coarse = _Graph(graph, np.inf)
        self.loads, self.values, self.reds = self.zeros(), self.zeros(), self.zeros(1)

    def _smooth(self, out: np.ndarray) -> None:
        def smooth(rows: tuple[int, int]) -> None:
            ring = aligned_empty((2 * (RING_ROWS * self.pitch + PITCH_MULTIPLE),), self.dtype)
            ring.fill(0)
            poisson_grid.smooth(self.links, self.loads, self.reds, ring, out, rows)

        self.on_rows(smooth)

    def solve(self) -> None:
        """One cycle."""
        coarse, residuals = self.coarse, self.values[: len(self.reds)]
        self._smooth(residuals)
        if isinstance(coarse, Grid):
            loads, values = coarse.loads.reshape(coarse.shape), coarse.values.reshape(coarse.shape)
            poisson_grid.restrict_blocks(residuals.reshape(self.shape[1:]), loads, coarse.width)
            coarse.solve()
            poisson_grid.prolong_blocks(values, self.reds.reshape(self.shape[1:]), coarse.width)
        else:
            poisson_graph.restrict_groups(residuals, self.red_groups, coarse.loads)
            coarse.solve()
            poisson_graph.prolong_groups(coarse.values, self.red_groups, self.reds, _GROUP_GAIN)
        self._smooth(self.values)
