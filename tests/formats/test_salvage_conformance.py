"""Damaged files of a released version give what their release salvaged from them."""

import pytest
from support import conformance

import pccodec

DAMAGED = conformance.VERSION_2 / "damaged"


@pytest.mark.parametrize("record", conformance.records(DAMAGED), ids=lambda record: record["file"])
def test_damaged_files_are_refused_and_salvaged_as_recorded(record):
    with pytest.raises(pccodec.CorruptStreamError):
        pccodec.decode(DAMAGED / record["file"])
    with pytest.warns(UserWarning, match="damaged"):
        cloud = pccodec.decode(DAMAGED / record["file"], **record["options"])
    conformance.check_cloud(cloud, *record["clouds"], record["file"])
