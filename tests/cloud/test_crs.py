import struct

import numpy as np
import pytest

from pccodec.cloud.metadata import Element, LasRecord, Metadata, Property
from pccodec.cloud.metadata_bytes import pack_metadata
from pccodec.cloud.metadata_outline import summarise_metadata

WGS84 = 'GEOGCS["WGS 84",DATUM["D",SPHEROID["S",6378137,298.26]],UNIT["degree",0.01745],AUTHORITY["EPSG","4326"]]'
WKT2 = 'GEOGCRS["G",DATUM["D",ELLIPSOID["E",6378137,298.26,LENGTHUNIT["foot",0.3048]]],CS[ellipsoidal,2],ID["EPSG",7]]'


def wkt(text):
    return LasRecord("LASF_Projection", 2112, "", False, text.encode() + b"\0")


def keys(*pairs):
    data = b"".join(struct.pack("<4H", key, 0, 1, value) for key, value in pairs)
    return LasRecord("LASF_Projection", 34735, "", False, struct.pack("<4H", 1, 1, 0, len(pairs)) + data)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (wkt(WGS84), ("WGS 84 (EPSG:4326)", True, 1)),
        (wkt(WKT2), ("G (EPSG:7)", True, 1)),
        (wkt(f'COMPD_CS["C",{WGS84},VERT_CS["V",UNIT["foot",0.3048]]]'), ("C", True, 0.3048)),
        (wkt(f'PROJCS["P",{WGS84},UNIT["foot",0.3048]]'), ("P", False, 0.3048)),
        (keys((1024, 2), (2048, 4269), (4099, 9002)), ("EPSG:4269", True, 0.3048)),
        (keys((1024, 1), (2048, 4326), (3072, 32617), (4096, 5703)), ("EPSG:32617+5703", False, 1)),
        (wkt("''"), None),
    ],
)
def test_the_coordinate_system_is_told_from_either_kind_of_record(record, expected):
    camera = Element("camera", 1, (Property("focal", np.float32([1.5])),))
    metadata = Metadata(elements=(camera,), las_records=(LasRecord("vendor", 1, "", False, b"other"), record))
    assert metadata.crs == expected
    assert summarise_metadata(pack_metadata(metadata))["crs"] == (expected and expected[0])
