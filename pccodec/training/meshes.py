"""Triangle meshes, from OFF and OBJ text or from polygons, and points drawn from their surfaces."""

import re
from itertools import chain
from typing import NamedTuple

import numpy as np


class Mesh(NamedTuple):
    vertices: np.ndarray
    triangles: np.ndarray

    def areas(self) -> np.ndarray:
        a, b, c = self.vertices[self.triangles.T]
        return np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points spread uniformly over the surface, in random order."""
        areas = self.areas().astype(np.float64)
        chosen = rng.permutation(np.repeat(np.arange(len(areas)), rng.multinomial(count, areas / areas.sum())))
        a, b, c = self.vertices[self.triangles[chosen].T]
        u, v = rng.random((2, count, 1), np.float32)
        return a + np.sqrt(u) * (b + v * (c - b) - a)


def from_polygons(vertices: np.ndarray, corners: np.ndarray, lengths: np.ndarray) -> Mesh:
    """Polygon i has the next `lengths[i]` of the flat `corners`, and becomes a fan of triangles."""
    corners, lengths = corners.astype(np.int64), lengths.astype(np.int64)
    if corners.size and not 0 <= corners.min() <= corners.max() < len(vertices):
        raise ValueError("a face refers to a vertex that does not exist")
    first = np.repeat(lengths.cumsum() - lengths, lengths)
    last = np.flatnonzero(np.arange(len(corners)) - first >= 2)
    return Mesh(vertices, corners[np.stack([first[last], last - 1, last], 1)].astype(np.int32))


def _from_lists(vertices: list[list[str]], faces: list[list[int]]) -> Mesh:
    corners, lengths = np.fromiter(chain.from_iterable(faces), np.int64), np.array([len(face) for face in faces])
    return from_polygons(np.array(vertices, float).reshape(len(vertices), 3), corners, lengths)


def _rows(text: str) -> list[list[str]]:
    return [words for line in text.splitlines() if (words := line.partition("#")[0].split())]


def parse_off(text: str) -> Mesh:
    # Many of ModelNet's files run the counts on to the keyword: "OFF490 518 0".
    counts, *rows = _rows(re.sub(r"^[A-Z]*OFF", "", text, count=1, flags=re.MULTILINE))
    vertices, faces = map(int, counts[:2])
    polygons = [[int(word) for word in row[1 : 1 + int(row[0])]] for row in rows[vertices : vertices + faces]]
    if len(rows) < vertices + faces:
        raise ValueError("the file is cut short")
    return _from_lists([row[:3] for row in rows[:vertices]], polygons)


def parse_obj(text: str) -> Mesh:
    vertices, faces = [], []
    for keyword, *words in _rows(text):
        if keyword == "v":
            vertices.append(words[:3])
        elif keyword == "f":  # corners count from 1, or back from the latest vertex
            numbers = [int(word.partition("/")[0]) for word in words]
            faces.append([number - 1 if number > 0 else len(vertices) + number for number in numbers])
    return _from_lists(vertices, faces)
