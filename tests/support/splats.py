"""Made-up Gaussian splats, and their covariances."""

import numpy as np
from scipy.spatial.transform import Rotation

from pccodec import PointCloud


def scene(count=1500, degree=1, axes=3):
    """Flakes of many sizes on a ball, with colour that varies smoothly."""
    rng = np.random.default_rng(0)
    xyz = rng.normal(size=(count, 3))
    xyz /= np.linalg.norm(xyz, axis=1, keepdims=True)
    thinning = rng.permuted(rng.exponential([0.1, 0.5, 2], (count, 3)), axis=1)
    tables = {
        "f_dc": np.sin(3 * xyz) + rng.normal(0, 0.1, (count, 3)),
        "f_rest": rng.normal(0, 0.05, (count, 3 * degree * (degree + 2))),
        "scale": rng.normal(-4, 0.7, (count, 1)) - thinning[:, :axes],
        "rot": rng.normal(size=(count, 4)),
    }
    fields = {f"{name}_{index}": column for name, table in tables.items() for index, column in enumerate(table.T)}
    fields |= {"opacity": rng.normal(0, 3, count), "nx": np.zeros(count)}
    return PointCloud(xyz.astype("f4"), {name: values.astype("f4") for name, values in fields.items()})


def table(cloud, prefix):
    return np.stack([cloud.fields[name] for name in sorted(cloud.fields) if name.startswith(prefix)], 1).astype(float)


def covariances(cloud):
    sizes = np.exp(table(cloud, "scale_"))
    axes = Rotation.from_quat(table(cloud, "rot_"), scalar_first=True).as_matrix()[:, :, : sizes.shape[1]]
    return (axes * sizes[:, None] ** 2) @ axes.transpose(0, 2, 1)
