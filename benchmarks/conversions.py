"""Convert each file to PLY and PCD, and check that Open3D and MeshLab see its points, colour and normals.

Needs `pip install open3d pymeshlab`.
"""

import argparse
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


def verdict(wanted: dict[str, np.ndarray], seen: dict[str, np.ndarray]) -> str:
    slack = {"points": 0, "colour": 1 / 255, "normals": 1e-5}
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
    print("| File | PLY in Open3D | PLY in MeshLab | PCD in Open3D |\n|---|---|---|---|")
    for path in parser.parse_args().files:
        cloud, row = pccodec.read(path), [path.name]
        with tempfile.TemporaryDirectory() as scratch:
            for name, reader in (("a.ply", by_open3d), ("a.ply", by_meshlab), ("a.pcd", by_open3d)):
                pccodec.write(Path(scratch, name), cloud)
                row.append(verdict(expected(cloud), reader(Path(scratch, name))))
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
