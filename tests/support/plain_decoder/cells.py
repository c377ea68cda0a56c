"""Sections 6 and 7: the cells' latents, and the points made from them."""

from itertools import product

import numpy as np

from .primitives import around, decay, layer, neighbours_of, normalised, relu, rounded, signed, tensor


def synthesis(name, *arguments):
    return layer(f"cells.synthesis.{name}", *arguments)


def cell_positions(stream, cells, tile):
    n, neighbours = len(cells), neighbours_of(cells)
    facts = [tile.crowding > i for i in range(14)]
    facts += [tile.lattice == 2, tile.lattice == 4, *(tile.grade == grade for grade in range(3))]
    context = 16 * np.hstack([neighbours >= 0, np.tile(facts, (n, 1))])
    kept = (np.arange(5 * n) < tile.prefix).reshape(5, n).T
    graded = np.zeros((n, 15), np.int64)
    graded[:, 5 * tile.grade : 5 * tile.grade + 5] = (8 * read_latents(stream, context, kept)).clip(-127, 127)
    x = synthesis("stem", graded, 16 * kept, context)
    for b in range(4):
        messages = around(signed(synthesis(f"blocks.{b}.message", signed(x))), neighbours)
        x += synthesis(f"blocks.{b}.out", relu(synthesis(f"blocks.{b}.gather", messages, signed(x))))
    return (on_voxels if tile.lattice else folded)(signed(x), cells, tile)


def read_latents(stream, context, kept):
    latents = np.zeros(kept.shape, np.int64)
    for c in range(5):
        rows = kept[:, c]
        earlier = (16 * latents[rows]).clip(-127, 127)
        sums = layer("cells.prior.context", context[rows]) + layer("cells.prior.earlier", earlier, abs(earlier))
        out = rounded(layer("cells.prior.out", relu(sums + tensor("cells.prior.channel.table")[c])), 7)
        mean, p = out[:, c].clip(-496, 496), decay(8 * (out[:, [5 + c]].clip(-40, 48) + 40))
        t = 2 * np.arange(256) - 239 - 2 * (mean[:, None] & 15)
        masses = decay(rounded(t**2 * p * 1187, 32)).reshape(-1, 16, 16).sum(2) >> 1
        latents[rows, c] = stream.symbols(normalised(masses)) + (mean >> 4) - 7
    return latents


def on_voxels(f, cells, tile):
    L, N, V = tile.lattice, tile.points, tile.points - tile.repeats
    sums = synthesis("occupancy", relu(synthesis("voxels", f)))[:, slice(8) if L == 2 else slice(8, 72)]
    sums[range(len(sums)), sums.argmax(1)] += 2**24
    occupied = np.sort(np.argsort(-sums.ravel(), kind="stable")[:V])
    cell, voxel = np.divmod(occupied[np.arange(N) * V // N], L**3)
    return 8192 * cells[cell] + (2 * np.array(list(product(range(L), repeat=3)))[voxel] + 1) * 4096 // L


def sin(i):
    return np.rint(16 * np.sin(2 * np.pi * i / 128)).astype(np.int64)


def folded(f, cells, tile):
    n, d = len(cells), rounded(synthesis("density", f)[:, 0], 7).clip(-128, 128)
    R = np.cumsum((decay((8 + tile.contrast) * (d.max() - d) >> 1) >> 4) + 1)
    counts = 1 + np.diff((R * (tile.points - n) + R[-1] // 2) // R[-1], prepend=0)
    cell = np.repeat(np.arange(n), counts)
    k, r = counts[cell], np.concatenate([np.arange(count) for count in counts])
    u, v = (128 * r + 64 + k // 2) // k - 64, rounded((40503 * r + 32768) % 65536, 9) - 64
    waves = [sin(angle + phase) for phase in (0, 32) for angle in (u, v, 2 * u, 2 * v)]
    size = np.array([((min(count, 1024) ** 37).bit_length() + 4) // 10 for count in counts.tolist()])[cell]
    code = rounded(u, 1), rounded(v, 1), *waves, (32 + k // 2) // k, size
    seat = synthesis("seat_out", relu(synthesis("seat_in", *code)))
    seat += tensor("cells.synthesis.few.table")[np.where(k <= 12, 12 * (k - 1) + r, 144)]
    shift, gain, centre = np.split(synthesis("patch", f)[cell], [64, 128], axis=1)
    gained = synthesis("fold", relu(seat + shift)) * rounded(gain + 2048, 5).clip(-1023, 1023)
    y = rounded(gained.astype(np.int32), 13).clip(0, 127)
    return 8192 * cells[cell] + 4096 + (synthesis("out", y) + centre).clip(-8192, 8192)
