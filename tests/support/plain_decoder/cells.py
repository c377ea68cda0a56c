"""formats/cells.md: the cells' latents, and the points made from them."""

from itertools import product

import numpy as np

from .primitives import RangeDecoder, around, decay, layer, neighbours_of, normalised, relu, rounded, signed, tensor


def cell_positions(stream, cells, tile):
    def synthesis(name, *arguments):
        """A layer, or with no arguments a table."""
        name = f"cells.synthesis.{name}"
        if tile.version == 1:
            name = "version1/" + name.replace("grid_", "seat_")
        return layer(name, *arguments) if arguments else tensor(name)

    n, neighbours = len(cells), neighbours_of(cells)
    setting = [tile.crowding > i for i in range(14)]
    setting += [tile.lattice == 2, tile.lattice == 4, *(tile.quality == quality for quality in range(3))]
    context = 16 * np.hstack([neighbours >= 0, np.tile(setting, (n, 1))])
    parity = cells.sum(1) & (tile.version > 1)
    kept = np.zeros((n, 5), bool)
    kept[parity.argsort(kind="stable")] = (np.arange(5 * n) < tile.prefix).reshape(5, n).T
    if tile.version == 1:
        latents = read_latents_of_version_1(stream, context, kept)
    else:
        latents = read_latents(stream, context, kept, parity, neighbours)
    spread = np.zeros((n, 15), np.int64)
    spread[:, 5 * tile.quality : 5 * tile.quality + 5] = (8 * latents).clip(-127, 127)
    x = synthesis("stem", spread, 16 * kept, context)
    for b in range(4):
        messages = around(signed(synthesis(f"blocks.{b}.message", signed(x))), neighbours)
        x += synthesis(f"blocks.{b}.out", relu(synthesis(f"blocks.{b}.gather", messages, signed(x))))
    if tile.lattice:
        return on_voxels(synthesis, signed(x), cells, tile)
    return mirrored(folded(synthesis, signed(x), cells, tile), tile)


def gaussian(stream, mean, log_scale):
    m, p = mean.clip(-496, 496), decay(8 * (log_scale[:, None].clip(-40, 48) + 40))
    t = 2 * np.arange(256) - 239 - 2 * (m[:, None] & 15)
    masses = decay(rounded(t**2 * p * 1187, 32)).reshape(-1, 16, 16).sum(2) >> 1
    return stream.symbols(normalised(masses)) + (m >> 4) - 7


def read_latents(stream, context, kept, parity, neighbours):
    y = np.zeros(kept.shape, np.int64)
    for c, q in product(range(5), range(2)):
        if not (rows := kept[:, c] & (parity == q)).any():
            continue
        known, prior = q * (parity == 0), f"cells.prior.channels.{c}"
        earlier = y[:, :4] * (np.arange(4) < c)
        message = [16 * earlier, known * 16 * y[:, c], known * (16 * abs(y[:, c]) - 8), 8 * abs(earlier).sum(1)]
        heard = around(np.column_stack([*message, np.full(len(y), 16)]).clip(-127, 127), neighbours[rows])
        hidden = relu(layer(f"{prior}.first", heard, context[rows, 27:], 16 * parity[rows]))
        y[rows, c] = gaussian(stream, *rounded(layer(f"{prior}.out", relu(layer(f"{prior}.second", hidden))), 7).T)
    return y


def read_latents_of_version_1(stream, context, kept):
    latents, prior = np.zeros(kept.shape, np.int64), "version1/cells.prior"
    for c in range(5):
        rows = kept[:, c]
        earlier = (16 * latents[rows]).clip(-127, 127)
        sums = layer(f"{prior}.context", context[rows]) + layer(f"{prior}.earlier", earlier, abs(earlier))
        out = rounded(layer(f"{prior}.out", relu(sums + tensor(f"{prior}.channel.table")[c])), 7)
        latents[rows, c] = gaussian(stream, out[:, c], out[:, 5 + c])
    return latents


def on_voxels(synthesis, f, cells, tile):
    L, N, V = tile.lattice, tile.points, tile.points - tile.repeats
    sums = synthesis("occupancy", relu(synthesis("voxels", f)))[:, slice(8) if L == 2 else slice(8, 72)]
    sums = sums if L > 1 else np.zeros((len(cells), 1), np.int64)
    sums[range(len(sums)), sums.argmax(1)] += 2**24
    occupied = np.sort(np.argsort(-sums.ravel(), kind="stable")[:V])
    cell, voxel = np.divmod(occupied[np.arange(N) * V // N], L**3)
    return 8192 * cells[cell] + (2 * np.array(list(product(range(L), repeat=3)))[voxel] + 1) * 4096 // L


def sin(i):
    return np.rint(16 * np.sin(2 * np.pi * i / 128)).astype(np.int64)


def share(total, w):
    R = np.cumsum(w)
    return np.diff((R * total + R[-1] // 2) // R[-1], prepend=0)


def counts_of(d, tile):
    n = len(d)
    M = max(n, -(-tile.points // 2 ** len(tile.mirrors)))
    w = (decay((16 + tile.contrast) * (d.max() - d) >> 2) >> 4) + 1
    extra = share(M - n, w)
    if tile.run_size:
        stream, runs = RangeDecoder(tile.parts[0][: tile.run_size]), [slice(i, i + 64) for i in range(0, n, 64)]
        s, zeros, wanted = stream.decode([2**20] * 16), np.zeros(len(runs), np.int64), []
        for run, D in zip(runs, (tile.crowding + gaussian(stream, zeros, zeros + 4 * s - 28).cumsum()).clip(0, 40)):
            k = len(w[run])
            low, high = ((k * (128 + 53 * (x & 1)) << (x >> 1) >> 7) - k for x in (D, D + 1))
            wanted.append(extra[run].sum().clip(low, high).clip(1, M))
        extra = np.concatenate([share(total, w[run]) for run, total in zip(runs, share(M - n, wanted))])
    return 1 + extra


def folded(synthesis, f, cells, tile):
    n, counts = len(cells), counts_of(rounded(synthesis("density", f)[:, 0], 7).clip(-128, 128), tile)
    cell = np.repeat(np.arange(n), counts)
    k, r = counts[cell], np.concatenate([np.arange(count) for count in counts])
    u, v = (128 * r + 64 + k // 2) // k - 64, rounded((40503 * r + 32768) % 65536, 9) - 64
    waves = [sin(angle + phase) for phase in (0, 32) for angle in (u, v, 2 * u, 2 * v)]
    size = np.array([((min(count, 1024) ** 37).bit_length() + 4) // 10 for count in counts.tolist()])[cell]
    code = rounded(u, 1), rounded(v, 1), *waves, (32 + k // 2) // k, size
    grid = synthesis("grid_out", relu(synthesis("grid_in", *code)))
    grid += synthesis("few.table")[np.where(k <= 12, 12 * (k - 1) + r, 144)]
    shift, gain, centre = np.split(synthesis("patch", f)[cell], [64, 128], axis=1)
    gained = synthesis("fold", relu(grid + shift)) * rounded(gain + 2048, 5).clip(-1023, 1023)
    y = rounded(gained.astype(np.int32), 13).clip(0, 127)
    return 8192 * cells[cell] + 4096 + (synthesis("out", y) + centre).clip(-8192, 8192)


def mirrored(positions, tile):
    for axis in tile.mirrors:
        copy = positions.copy()
        copy[:, axis] = -copy[:, axis] - 4096 * tile.origin[axis]
        positions = np.vstack([positions, copy])
    return positions[np.arange(tile.points) * len(positions) // tile.points]
