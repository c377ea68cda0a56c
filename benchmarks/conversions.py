"""Convert each file to PLY, PCD and LAZ, and check that Open3D, MeshLab and PDAL see its points, colour and normals.

Needs `pip install open3d pymeshlab`, and the `pdal` program.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import open3d
import pymeshlab

import pccodec

COLOURS = (("red", "green", "blue"), ("Red", "Green", "Blue"))
NORMALS = (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"))


def expected(cloud: pccodec.PointCloud) -> dict[str, np.ndarray]:
    found = {"points": cloud.xyz}
    for what, spellings in (("colour", COLOURS), ("normals", NORMALS)):
        for names in spellings:
            if cloud.fields.keys() >= set(names):
                found[what] = np.column_stack([cloud.fields[name] for name in names])
    if "colour" in found:
        found["colour"] = found["colour"] / (65535 if found["colour"].max() > 255 else 255)
    return found


def by_open3d(path: Path) -> dict[str, np.ndarray]:
    cloud = open3d.io.read_point_cloud(str(path))
    return {"points": np.array(cloud.points), "colour": np.array(cloud.colors), "normals": np.array(cloud.normals)}


def by_meshlab(path: Path) -> dict[str, np.ndarray]:
    meshes = pymeshlab.MeshSet()
    try:
        meshes.load_new_mesh(str(path))
    except pymeshlab.PyMeshLabException:
        return {}
    mesh = meshes.current_mesh()
    colour = {"colour": mesh.vertex_color_matrix()[:, :3]} if mesh.has_vertex_color() else {}
    return {"points": mesh.vertex_matrix(), "normals": mesh.vertex_normal_matrix(), **colour}


def by_pdal(path: Path) -> dict[str, np.ndarray]:
    table = path.with_suffix(".csv")
    if subprocess.run(["pdal", "translate", path, table, "--writers.text.precision=12"], check=False).returncode:
        return {}
    rows = np.atleast_1d(np.genfromtxt(table, delimiter=",", names=True))
    found = {"points": np.column_stack([rows[axis] for axis in "XYZ"])}
    if "Red" in rows.dtype.names:
        colour = np.column_stack([rows[name] for name in COLOURS[1]])
        found["colour"] = colour / (65535 if colour.max() > 255 else 255)
    return found


READERS = {
    "PLY in Open3D": ("a.ply", by_open3d),
    "PLY in MeshLab": ("a.ply", by_meshlab),
    "PCD in Open3D": ("a.pcd", by_open3d),
    "LAZ in PDAL": ("a.laz", by_pdal),
}


def verdict(wanted: dict[str, np.ndarray], seen: dict[str, np.ndarray], is_las: bool) -> str:
    """LAS has no normals, and rounds to its grid."""
    wanted = {what: values for what, values in wanted.items() if what != "normals" or not is_las}
    slack = {"points": 1e-6 * is_las, "colour": 1 / 255, "normals": 1e-5}
    wrong = [
        what
        for what, values in wanted.items()
        if np.shape(seen.get(what)) != values.shape or not np.allclose(seen[what], values, 0, slack[what], True)
    ]
    return "wrong " + ", ".join(wrong) if wrong else "right"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    print(f"| File | {' | '.join(READERS)} |\n|---|{'---|' * len(READERS)}")
    for path in parser.parse_args().files:
        cloud, row = pccodec.read(path), [path.name]
        with tempfile.TemporaryDirectory() as scratch:
            for name, reader in READERS.values():
                if Path(name).suffix == path.suffix:
                    row.append("no conversion")
                    continue
                pccodec.write(Path(scratch, name), cloud)
                row.append(verdict(expected(cloud), reader(Path(scratch, name)), reader is by_pdal))
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
