"""Generated frames, computed as the drivers of spinning LiDARs and depth cameras compute theirs."""

import numpy as np
from scipy.spatial.transform import Rotation

from pccodec import PointCloud

f32 = np.float32
BLANKS = {"zeros": (0, 0, 0), "nan": (np.nan,) * 3, "offset": (0.1, 0, 0.04)}


def street(direction, random, place=0.0, noise=0.01):
    """How far each ray goes in a walled yard with a wavy wall, and 0 for the sky. `place` moves the sensor."""
    x, y, z = np.moveaxis(direction, -1, 0)
    azimuth = np.arctan2(y, x)
    wall = (14 + 5 * np.sin(3 * azimuth + place) + 6 * (np.sin(11 * azimuth + place) > 0.5)) / np.hypot(x, y)
    distance = np.minimum(wall, np.where(z < 0, -1.7 / np.minimum(z, -1e-9), np.inf))
    return np.where(distance * z < 3.5, distance + random.normal(0, noise, distance.shape), 0)


def _lookup(random, beams, columns, step, place):
    """As Ouster's drivers: a float32 direction and offset for each pixel, with beams that leave from a ring."""
    elevation = np.radians(np.round(np.linspace(14, -22, beams) + np.sin(np.arange(beams)) / 5, 2))[:, None]
    aside = np.radians(np.round(np.resize([4.2, 1.4, -1.4, -4.2], beams) + np.cos(np.arange(beams)) / 9, 2))[:, None]
    encoder = -2 * np.pi * np.arange(columns) / columns
    direction = _unit(encoder + aside, elevation)
    offset = 0.015806 * (_unit(encoder, 0 * elevation) - direction) + (0, 0, 0.03618)
    count = np.rint(street(direction, random, place) / step)
    return count.astype(f32)[..., None] * (direction * step).astype(f32) + offset.astype(f32), count


def _polar(random, beams, columns, step, place):
    """As Velodyne's drivers: hundredths of a degree, a wavering rotor, beams that fire in turn, float32 tables."""
    spread = np.linspace(-20, 10, beams).reshape(2, -1).T.ravel()
    elevation, aside = (
        np.radians(each).astype(f32)[:, None] for each in (spread, np.resize([1.4, -4.2, 4.2, -1.4], beams))
    )
    stride = 36000 // columns
    firing = np.cumsum(stride + random.choice([-1, 0, 1], columns, p=[0.05, 0.9, 0.05]))
    tick = (firing + np.arange(beams)[:, None] // 3) % 36000
    angle = tick.astype(f32) * f32(0.01) * f32(np.pi / 180)
    (cos, sin), (aside_cos, aside_sin), (level, rise) = (_rounded_cos_sin(each) for each in (angle, aside, elevation))
    count = np.rint(street(_unit(aside - angle, elevation), random, place) / step)
    distance = count.astype(f32) * f32(step)
    flat = distance * level
    xyz = flat * (cos * aside_cos + sin * aside_sin), -flat * (sin * aside_cos - cos * aside_sin), distance * rise
    return np.stack(xyz, -1), count


def _summed(random, beams, columns, step, place):
    """As Hesai's drivers: clockwise from y, with the rotor's and the beam's azimuths added in float32."""
    elevation, aside = (
        np.radians(each).astype(f32)[:, None]
        for each in (np.linspace(12, -19, beams), np.resize([-1.042, 3.125], beams))
    )
    firing = np.cumsum(36000 // columns + random.choice([-1, 0, 1], columns, p=[0.05, 0.9, 0.05])) % 36000
    angle = (np.radians(firing / 100) + aside).astype(f32)
    (cos, sin), (level, rise) = _rounded_cos_sin(angle), _rounded_cos_sin(elevation)
    count = np.rint(street(_unit(np.pi / 2 - angle, elevation), random, place) / step)
    distance = (count * step).astype(f32)
    return np.stack([distance * level * sin, distance * level * cos, distance * rise], -1), count


def _exact(random, beams, columns, step, place):
    """In float64, with each beam's origin above and beside the axis, and firings on most of the ticks."""
    number = np.arange(beams)[:, None]
    elevation, ticks = np.radians(3 - 27 * number / beams), int(columns * 1.9)
    azimuth = 2 * np.pi * np.rint(np.arange(columns) * 1.9) / ticks + 0.004 * (1 + np.sin(number))
    direction = _unit(azimuth, elevation)
    count = np.rint(street(direction, random, place) / step)
    origin = 0.026 * (-1) ** number[..., None] * _unit(azimuth + np.pi / 2, 0 * elevation)
    origin[..., 2] = 0.2 - 0.08 * number / beams
    return origin + (count * step)[..., None] * direction, count


def _unit(azimuth, elevation):
    parts = np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)
    return np.stack(np.broadcast_arrays(*parts), -1).astype(np.float64)


def _rounded_cos_sin(angle):
    return np.cos(angle.astype(np.float64)).astype(f32), np.sin(angle.astype(np.float64)).astype(f32)


DRIVERS = {"lookup": _lookup, "polar": _polar, "summed": _summed, "exact": _exact}


def spinning(
    driver="lookup", *, beams=16, columns=512, step=0.004, by_ring=True, blanks=None, dual=False, fields=True,
    dropouts=0.03, strays=0, seed=0, place=0.0, dtype=f32,
):  # fmt: skip
    """One frame. With `blanks` it has a row for every pulse. `strays` rows are moved at random."""
    random = np.random.default_rng(seed)
    xyz, count = DRIVERS[driver](random, beams, columns, step, place)
    echoes = [(xyz, count * (random.random(count.shape) >= dropouts))]
    if dual:
        far, farther = DRIVERS[driver](np.random.default_rng(seed), beams, columns, step, place + 0.02)
        echoes.append((far, farther * (echoes[0][1] > 0) * (np.abs(farther - count) * step > 0.1)))
    xyz, count = (np.stack(each, 2) for each in zip(*echoes))
    ring, column, _ = np.indices(count.shape)
    parts = [each if by_ring else each.swapaxes(0, 1) for each in (xyz, count, ring, column)]
    xyz, (count, ring, column) = parts[0].reshape(-1, 3).astype(dtype), (each.ravel() for each in parts[1:])
    xyz[random.choice(len(xyz), strays)] += random.normal(0, 1, (strays, 3))
    if blanks:
        xyz[count == 0] = BLANKS[blanks]
    rows = slice(None) if blanks else count > 0
    columns = {"ring": ring.astype("u2"), "range": count.astype("u4"), "t": (column * 97656).astype("u4")}
    return PointCloud(xyz[rows], {name: values[rows] for name, values in columns.items()} if fields else {})


def driving(position, beams=32, columns=512):
    """A frame from `position` metres along a street of pillars, which hide a wall."""
    random, pillars = np.random.default_rng(round(100 * position)), np.random.default_rng(0).uniform(-15, 15, (150, 2))
    azimuth, elevation = 2 * np.pi * np.arange(columns) / columns, np.radians(np.linspace(-4, 10, beams))[:, None]
    direction = _unit(azimuth, elevation)
    flat, pillars = np.hypot(direction[..., 0], direction[..., 1]), pillars[np.abs(pillars[:, 1]) > 2] - (position, 0)
    along = (direction[0, :, :2] / flat[0, :, None]) @ pillars.T
    inside = 0.3**2 - (pillars**2).sum(1) + along**2
    pillar = np.where((inside > 0) & (along > 0), along - np.sqrt(np.abs(inside)), np.inf).min(1) / flat
    walls = (np.where(direction > 0, (20, 16, 9), (-20, -16, -1.7)) - (position, 0, 0)) / (direction - 1e-12)
    distance = np.minimum(pillar, np.abs(walls).min(-1)) + random.normal(0, 0.005, flat.shape)
    return (np.rint(distance / 0.004)[..., None] * 0.004 * direction).reshape(-1, 3).astype(f32)


def solid_state(points=6000, *, beams=4, seed=0):
    """Beams side by side that trace a rosette ahead, on no lattice of angles or ranges."""
    random, (pulse, beam) = np.random.default_rng(seed), np.divmod(np.arange(points), beams)
    rosette = 0.25 * (np.exp(0.011j * pulse) + np.exp(-0.0073j * pulse))
    direction = _unit(rosette.real, 0.3 * rosette.imag + 0.01 * beam - 0.08)
    distance = street(direction, random, noise=0.05)
    return (distance[:, None] * direction)[distance > 0].astype(f32)


def in_millimetres(xyz):
    return (np.rint(xyz.astype(np.float64) * 1000) / 1000).astype(xyz.dtype)


def corrected_for_motion(xyz, rotation=(0.003, -0.002, 0.02), translation=(0.9, 0.03, -0.01)):
    """As KITTI odometry: each millimetre point gets the share of a revolution's motion that its azimuth gives."""
    raw = np.rint(xyz.astype(np.float64) * 1000) / 1000
    share = np.arctan2(raw[:, 1:2], raw[:, :1]) / (2 * np.pi)
    return (Rotation.from_rotvec(share * rotation).apply(raw) + share * translation).astype(f32)


def swept(beams=16, columns=600, idles=True):
    """As nuScenes: each firing placed by the vehicle's pose at its time, kept as float32 in a map, and brought back."""
    random, time = np.random.default_rng(0), np.linspace(-1, 0, columns).repeat(beams)
    firing = np.cumsum(36000 // columns + random.choice([-1, 0, 1], columns))
    direction = _unit(-np.radians(firing / 100)[:, None], np.radians(np.linspace(-25, 10, beams))).reshape(-1, 3)
    reach = np.rint(street(direction, random) / 0.002) * 0.002 * (random.random(len(time)) > 0.1)
    knots = np.linspace(-1, 0, 6)
    poses = knots[:, None] * (0.002, -0.001, 0.004, 0.02, 0.45, 0.01) + random.normal(0, 2e-5, (6, 6))
    path = np.stack([np.interp(time, knots, each) for each in poses.T], 1)
    xyz = Rotation.from_rotvec(path[:, :3]).apply(reach[:, None] * direction) + path[:, 3:]
    turn, place = Rotation.from_rotvec((0.02, -0.03, 0.7)), (740, 1400, 1.8)
    return (
        turn.inv().apply((turn.apply(xyz) + place).astype(f32).astype(float) - place).astype(f32)[(reach > 0) | idles]
    )


def mounted(xyz, rotation=(0.05, -0.2, 1.0), translation=(1.2, 0.1, 1.9)):
    """In a vehicle's frame."""
    return (Rotation.from_rotvec(rotation).apply(xyz.astype(np.float64)) + translation).astype(xyz.dtype)


def depth_image(driver="pcl", *, width=96, height=72, blanks="nan", distortion=0.0, seed=0):
    """The xyz of a room in whole millimetres, row by row. Without `blanks`, the empty pixels are left out."""
    random, (v, u) = np.random.default_rng(seed), np.indices((height, width))
    millimetres = np.rint(2500 - 9 * v + 300 * (np.sin(u / 9) > 0.3) + random.normal(0, 1, u.shape)).astype(f32)
    z, focal = millimetres * f32(0.001), f32(width * 0.8203)
    offsets = u.astype(f32) - f32(width / 2 - 0.37), v.astype(f32) - f32(height / 2 + 1.21)
    bend = 1 + distortion * (offsets[0] ** 2 + offsets[1] ** 2).astype(np.float64) / focal**2
    formulas = {
        "pcl": lambda offset: offset * z * (1 / focal),
        "ros": lambda offset: offset * millimetres * (f32(0.001) / focal),
        "realsense": lambda offset: (offset / focal * bend).astype(f32) * z,
    }
    xyz = np.stack([*map(formulas[driver], offsets), z], -1).reshape(-1, 3)
    empty = ((np.hypot(u - width / 3, v - height / 2) < height / 6) | (u < 3) | (random.random(u.shape) < 0.01)).ravel()
    if blanks:
        xyz[empty] = BLANKS[blanks]
    return xyz if blanks else xyz[~empty]
