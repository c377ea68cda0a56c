"""A generated airborne survey, with the structure that real ones have."""

import laspy
import numpy as np

from pccodec import PointCloud

HEIGHT, PULSES_A_LINE, PULSE_SECONDS = 400.0, 150, 1e-5


def survey(pulses=6000, *, seed=0, timed=True, channels=1, dropouts=0.02, strays=0.0, trees=0.2):
    """A mirror sweeps to and fro over hills. Trees give a pulse up to three echoes, along its ray. In centimetres."""
    random = np.random.default_rng(seed)
    fired = np.flatnonzero(random.random(pulses) >= dropouts)
    returns = np.where(random.random(len(fired)) < trees, random.integers(2, 4, len(fired)), 1)
    pulse, number = np.repeat(fired, returns), np.concatenate([np.arange(1, count + 1) for count in returns])
    returns, channel = np.repeat(returns, returns), pulse % channels
    sweep = np.abs(pulse / (PULSES_A_LINE * channels) % 2 - 1) - 0.5
    across, ahead = 0.4 * sweep, 0.3 * channel
    flown = pulse / (PULSES_A_LINE * channels)
    z = 3 * np.sin(HEIGHT * across / 17) * np.cos(flown / 9) + random.normal(0, 0.02, len(pulse))
    z += (returns - number) * random.uniform(3, 8, len(pulse))
    xyz = np.stack([(HEIGHT - z) * across, flown + (HEIGHT - z) * ahead, z], 1)
    lost = random.random(len(xyz)) < strays
    xyz[lost] += random.normal(0, 300, (lost.sum(), 3))
    brightness = 90 + 40 * np.sin(xyz[:, 0] / 9) + random.normal(0, 3, len(pulse))
    red = (brightness + random.normal(0, 1, len(pulse))).astype(np.uint16)
    fields = {
        "intensity": (brightness * 8 / returns).astype(np.uint16),
        "return_number": number.astype(np.uint8),
        "number_of_returns": returns.astype(np.uint8),
        "scanner_channel": channel.astype(np.uint8),
        "classification": np.where(number == returns, 2, 5).astype(np.uint8),
        "scan_angle_rank": np.rint(np.degrees(np.arctan(across))).astype(np.int8),
        "red": red * 256,
        "green": (red + random.integers(0, 2, len(red), np.uint16)) * 256,
    }
    if timed:
        fields["gps_time"] = 401_234.5 + pulse * PULSE_SECONDS
    return PointCloud(np.rint(xyz * 100) * 0.01 + [637_000, 4_851_000, 0], fields)


def as_las(path, cloud, version="1.2", point_format=3, records=(), scale=0.01):
    """With those of the fields that the point format has."""
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets = [scale] * 3, cloud.xyz[0].round()
    header.vlrs += records
    las = laspy.LasData(header)
    las.x, las.y, las.z = cloud.xyz.T
    for name in cloud.fields.keys() & set(header.point_format.dimension_names):
        las[name] = cloud.fields[name]
    las.write(path)
    return path
