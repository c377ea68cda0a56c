"""Generated frames of scanners that measure a range along a direction, but have no fixed beams that spin."""

import numpy as np

f32 = np.float32


def ranges_along(directions, step, seed=0):
    """To the walls of a room with pillars, with millimetres of noise; in multiples of `step`, unless that is 0."""
    walls = np.where(directions > 0, [7.3, 4.1, 2.2], [5.2, 6.4, 1.5]) / np.maximum(np.abs(directions), 1e-9)
    pillars = np.sin(9 * np.arctan2(directions[:, 1], directions[:, 0])) > 0.8
    ranges = walls.min(1) * np.where(pillars, 0.6, 1) + np.random.default_rng(seed).normal(0, 0.003, len(walls))
    return np.rint(ranges / step) * step if step else ranges


def directions_of(azimuth, elevation):
    azimuth, elevation = np.radians(azimuth).ravel(), np.radians(elevation).ravel()
    return np.stack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], 1)


def tripod(lines=60, places=90, step=0.001, missing=0.0, blank=None, jitter=0.0, seed=0):
    """A terrestrial scan in doubles, one vertical line after another. Lost returns are left out, or are `blank`."""
    random = np.random.default_rng(seed)
    azimuths = 11.3 + np.arange(lines) * (150 / lines) + random.normal(0, jitter, lines)
    directions = directions_of(*np.meshgrid(azimuths, 55.7 - np.arange(places) * (97 / places), indexing="ij"))
    xyz, lost = directions * ranges_along(directions, step, seed)[:, None], random.random(lines * places) < missing
    return xyz[~lost] if blank is None else np.where(lost[:, None], blank, xyz)


def solid_state(lines=50, places=80, length=32767, step=0.005, seed=0):
    """A distance times a unit vector of integers, through a lens that bends the raster. Frames differ in `seed`."""
    v, u = np.meshgrid(np.linspace(-1, 1, lines), np.linspace(1, -1, places), indexing="ij")
    directions = directions_of(50 * u * (1 + 0.15 * v * v), 25 * v * (1 - 0.1 * u * u))
    vectors = np.rint(directions * length).astype(f32) / f32(length)
    xyz = ranges_along(directions, step, seed).astype(f32)[:, None] * vectors
    return xyz[np.random.default_rng(seed).random(len(xyz)) > 0.02]


def mirrored(firings=700, beams=5, step=0.005, dual=False, seed=0):
    """Beams that a mirror swings to and fro. Each point has angles in hundredths of a degree, and float32 tables."""
    time = np.arange(firings)[:, None] / firings
    azimuth = np.rint(100 * (24 * (np.arange(beams) - beams / 2) + 12 * np.sin(60 * time))) / 100
    elevation = np.rint(100 * (25 * time - 12 + 0.002 * azimuth**2 / beams)) / 100
    ranges = ranges_along(directions_of(azimuth, elevation), step, seed)
    azimuth, elevation = np.radians(azimuth).ravel(), np.radians(elevation).ravel()
    if dual:
        azimuth, elevation, ranges = (np.repeat(each, 2) for each in (azimuth, elevation, ranges))
        ranges[1::14] += 300 * step
    radii = f32(ranges) * f32(np.cos(elevation))
    return np.stack(
        [radii * f32(np.cos(azimuth)), radii * f32(np.sin(azimuth)), f32(ranges) * f32(np.sin(elevation))], 1
    )


def printed(values):
    return np.char.mod("%.6g", values).astype(float)


def printed_and_tilted(lines=10):
    """A line scanner's half circles, which were printed to six digits before they were tilted, and again afterwards."""
    tilts, angles = np.meshgrid(np.arange(lines) * 0.7169 - 20, np.arange(60) * 3.0 - 90, indexing="ij")
    ranges, tilts, angles = ranges_along(directions_of(tilts, angles), 0.001), tilts.ravel(), angles.ravel()
    along, radii = (printed(ranges * each(np.radians(angles + 90))) for each in (np.cos, np.sin))
    return printed(np.stack([along, radii * np.sin(np.radians(tilts)), radii * np.cos(np.radians(tilts))], 1))
