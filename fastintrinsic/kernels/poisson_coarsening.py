"""Choosing which nodes of a weighted Poisson problem merge on the next level of multigrid.

Nodes may merge only where the links between them carry a fair share of their weight: merging across a thin
wall, or across a weak link, would hide slow errors from the solver.

A *graph* is ``(starts, neighbours, weights, pitch)``. With ``pitch = 0`` it is compressed sparse rows.
Otherwise it is a grid in the layout of `fastintrinsic.kernels.poisson_grid`, whose links are implicit:
``weights`` is ``across`` and then ``down``.
"""

import numpy as np

from fastintrinsic.runtime.jit import inline, kernel, subkernel

SEARCH_NODES = 320
_SPECK_NODES = 8  # Smoothing alone solves a part this small.
_DETOUR_SHARE = 1 / 200
_GROUP_SHARE = 1 / 7


@inline
def _links(graph: tuple, node: int) -> tuple:
    starts, _, _, pitch = graph
    return (0, 4) if pitch else (np.intp(starts[np.uintp(node)]), np.intp(starts[np.uintp(node + 1)]))


@inline
def _follow(graph: tuple, node: int, link: int) -> tuple:
    """The neighbour at the end of a link, and the link's weight."""
    _, neighbours, weights, pitch = graph
    if not pitch:
        return np.intp(neighbours[np.uintp(link)]), weights[np.uintp(link)]
    size = len(weights) // 2
    left = node + size // 2 - 1 if node < size // 2 else node - size // 2
    if link < 2:
        return left + 1 if link == 0 else node + pitch, weights[np.uintp(node + link * size)]
    return left if link == 2 else node - pitch, weights[np.uintp(left if link == 2 else size + node - pitch)]


@inline
def _degree(graph: tuple, node: int) -> float:
    degree = 0.0
    for link in range(*_links(graph, node)):
        degree += _follow(graph, node, link)[1]
    return degree


@inline
def _position(nodes: np.ndarray, count: int, node: int) -> int:
    """Where ``node`` is among the first ``count`` of ``nodes``, or ``count``."""
    for position in range(count):
        if nodes[position] == node:
            return position
    return count


@subkernel
def _is_tied(graph: tuple, node: int, anchor: int, queue: np.ndarray) -> bool:
    """Whether a short, firm path leads from ``node`` to ``anchor``, or ``node`` is in a mere speck."""
    least = _DETOUR_SHARE * _degree(graph, node)
    queue[0], count, visited, is_enclosed = node, 1, 0, True
    while visited < count <= SEARCH_NODES - 4:
        for link in range(4):
            neighbour, weight = _follow(graph, queue[visited], link)
            if weight <= least:
                is_enclosed &= weight == 0
            elif neighbour == anchor:
                return True
            elif _position(queue, count, neighbour) == count:
                queue[count] = neighbour
                count += 1
        visited += 1
    return is_enclosed and count <= _SPECK_NODES


@kernel
def blocks_are_whole(graph: tuple, queue: np.ndarray) -> bool:
    """Whether the nodes of every 2×2 block of a grid may merge."""
    weights, pitch = graph[2], graph[3]
    plane = len(weights) // 4
    across, down = weights[: 2 * plane], weights[2 * plane :]
    for start in range(pitch, plane - pitch, 2 * pitch):
        for corner in range(start, start + pitch - 1):
            top, beside, step = np.uintp(corner), np.uintp(corner + plane), np.uintp(pitch)
            inside = min(across[top], across[top + step], down[top], down[beside])
            around = across[beside] + across[beside + step] + down[top + step] + down[beside + step]
            around += across[corner + plane - 1] + across[corner + plane + pitch - 1]
            around += down[top - step] + down[beside - step]
            around += across[top] + across[top + step] + down[top] + down[beside]
            if inside >= _DETOUR_SHARE * around:
                continue
            block = corner, corner + pitch, corner + plane, corner + plane + pitch
            anchor = corner
            for node in block:
                if _degree(graph, node) > _degree(graph, anchor):
                    anchor = node
            for node in block:
                if node == anchor or _is_tied(graph, node, anchor, queue):
                    continue
                if not _is_tied(graph, anchor, node, queue):
                    return False
    return True


@kernel
def group_nodes(graph: tuple, size: int, groups: np.ndarray, scratch: tuple) -> int:
    """Number groups of about ``size`` nodes from 1, with 0 for nodes without links. Return the next number.

    A group grows from a seed by the free neighbour that is tied to it best, relative to the lighter of the
    two. A seed that finds none joins the group beside it, if it is tied to that well enough.
    """
    degrees, masses, candidates, ties = scratch
    margin = graph[3]
    for node in range(margin, len(groups) - margin):
        degrees[node] = _degree(graph, node)
    count = 1
    for seed in range(margin, len(groups) - margin):
        if groups[seed] or not degrees[seed]:
            continue
        newest, members, waiting, mass = seed, 0, 0, 0.0
        while True:
            groups[newest] = count
            members, mass = members + 1, mass + degrees[newest]
            if members == size:
                break
            for link in range(*_links(graph, newest)):
                neighbour, weight = _follow(graph, newest, link)
                if weight and not groups[np.uintp(neighbour)] and waiting < len(candidates):
                    position = _position(candidates, waiting, neighbour)
                    if position == waiting:
                        candidates[position], ties[position] = neighbour, 0
                        waiting += 1
                    ties[position] += weight
            chosen, best = -1, _GROUP_SHARE
            for position in range(waiting):
                share = ties[position] * (1 / mass + 1 / degrees[np.uintp(candidates[position])])
                if share > best:
                    chosen, best = position, share * 1.1  # Near ties go to the earliest: round groups.
            if chosen < 0:
                break
            newest, ties[chosen] = candidates[chosen], 0
        host, best = count, _GROUP_SHARE
        for link in range(*_links(graph, seed) if members == 1 else (0, 0)):
            neighbour, weight = _follow(graph, seed, link)
            if groups[neighbour] and weight * (1 / mass + 1 / masses[groups[neighbour]]) > best:
                host, best = groups[neighbour], weight * (1 / mass + 1 / masses[groups[neighbour]])
        groups[seed] = host
        masses[host] += mass
        count += host == count
    return count


@kernel
def contract(graph: tuple, groups: np.ndarray, coarse: tuple, scratch: tuple) -> None:
    """Fill the graph ``coarse`` of the groups, with the sum of the weights between each pair."""
    starts, neighbours, weights, _ = coarse
    following, firsts, slots = scratch
    for node in range(len(groups)):
        group = np.uintp(groups[node])
        following[node], firsts[group] = firsts[group], node + 1
    filled = 0
    for own in range(1, len(starts) - 1):
        member = firsts[own]
        while member:
            for link in range(*_links(graph, member - 1)):
                neighbour, weight = _follow(graph, member - 1, link)
                other = groups[np.uintp(neighbour)]
                if weight and other != own:
                    if slots[np.uintp(other)] <= starts[own]:
                        neighbours[np.uintp(filled)], weights[np.uintp(filled)] = other, 0
                        filled += 1
                        slots[np.uintp(other)] = filled
                    weights[np.uintp(slots[np.uintp(other)] - 1)] += weight
            member = following[np.uintp(member - 1)]
        starts[own + 1] = filled


@kernel
def list_edges(graph: tuple, edges: tuple) -> None:
    """Each link of a sparse graph once, in the form that `fastintrinsic.kernels.poisson_graph` takes."""
    starts, neighbours, link_weights, _ = graph
    lows, highs, weights, reciprocals = edges
    edge = 0
    for node in range(len(reciprocals)):
        for link in range(starts[node], starts[node + 1]):
            if neighbours[link] > node:
                lows[edge], highs[edge], weights[edge] = node, neighbours[link], link_weights[link]
                reciprocals[node] += weights[edge]
                reciprocals[neighbours[link]] += weights[edge]
                edge += 1
        if reciprocals[node]:
            reciprocals[node] = 1 / reciprocals[node]
