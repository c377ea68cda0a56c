#!/usr/bin/env bash
# Decodes conformance files on an emulated aarch64 machine, with a lean install. It needs qemu-user and micromamba.
# Usage: tests/under_qemu.sh FOLDER [FILE.vpc ...]
# FOLDER keeps the Arm environment and its compiled code. With no files it checks them all, which takes many minutes.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd) arm=$(realpath -m "$1")
shift
(($#)) || set -- "$root"/formats/conformance/v*/valid/*.vpc

if [ ! -d "$arm/libraries" ]; then
    micromamba create --quiet --yes --no-pyc --prefix "$arm/python" --platform linux-aarch64 --channel conda-forge \
        python=3.11 sysroot_linux-aarch64=2.28
    pip install --quiet --target "$arm/libraries" --python-version 3.11 --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 \
        -r "$root/requirements-lean.txt"
fi

PYTHONPATH=$root:$root/tests:$arm/libraries NUMBA_CACHE_DIR=$arm/compiled OPENBLAS_NUM_THREADS=1 \
    qemu-aarch64 -cpu cortex-a72 -L "$arm/python/aarch64-conda-linux-gnu/sysroot" "$arm/python/bin/python" -u - "$@" <<'END'
import collections, pathlib, platform, sys
from support import conformance
import pccodec

counts = collections.Counter()
for path in (pathlib.Path(name).resolve() for name in sys.argv[1:]):
    try:
        conformance.check(path)
        outcome = "passed"
    except Exception as error:
        lacks_a_library = isinstance(error, pccodec.UnsupportedError) and "pip install" in str(error)
        outcome = "skipped" if lacks_a_library else "FAILED"
        print(f"{conformance.label(path)} {outcome}: {error}")
    counts[outcome] += 1
print(f"{platform.machine()}:", ", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
sys.exit(counts["FAILED"] or not counts["passed"])
END
