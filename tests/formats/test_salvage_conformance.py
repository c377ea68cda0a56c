"""Damaged files of a released version give what their release salvaged from them."""

import pytest
from support import conformance

import pccodec

RECORDS = {
    index.with_name(record["file"]): record
    for index in sorted(conformance.CONFORMANCE.glob("v*/damaged/expected.jsonl"))
    for record in conformance.records(index.parent)
}


@pytest.mark.parametrize("path", RECORDS, ids=conformance.label)
def test_damaged_files_are_refused_and_salvaged_as_recorded(path):
    with pytest.raises(pccodec.CorruptStreamError):
        pccodec.verify(path)
    with pytest.warns(UserWarning, match="damaged"):
        conformance.check_decoding(path, RECORDS[path])
