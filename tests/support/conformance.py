"""What the conformance files decode to. Run as a script, it checks them all on the device named."""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np

import pccodec

FORMATS = Path(__file__).parents[2] / "formats"
VALID, INVALID = FORMATS / "valid", FORMATS / "invalid"


def digest(path, device="cpu"):
    clouds = pccodec.Archive(path, device=device) if "archive" in path.name else [pccodec.decode(path, device=device)]
    arrays = [array for cloud in clouds for array in (cloud.xyz, *cloud.fields.values())]
    return hashlib.sha256(b"".join(x.astype(x.dtype.newbyteorder("<")).tobytes() for x in arrays)).hexdigest()


def check_all(device):
    found = {path.name: digest(path, device) for path in VALID.glob("*.vpc") if path.name != "shape.vpc"}
    assert found == json.loads((VALID / "digests.json").read_text())
    shape = pccodec.decode(VALID / "shape.vpc", device=device).xyz
    np.testing.assert_allclose(shape, np.load(VALID / "shape.npy"), atol=1e-4)


if __name__ == "__main__":
    check_all(sys.argv[1])
