import os
import subprocess
import sys

from ..helpers import ROOT

FUZZ_TESTS = [
    "tests/formats/test_examples.py::test_corrupt_examples_match_protobuf",
    "tests/formats/mindrecord/test_decoding.py::test_decompressed_integers_match_python[int32]",
    "tests/formats/mindrecord/test_decoding.py::test_blob_fields_match_python",
    "tests/formats/mindrecord/test_decoding.py::test_record_offsets_match_python",
    "tests/formats/audio/test_wav.py::test_a_corrupt_header_raises_or_gives_the_samples_of_libsndfile",
]


def test_parsing_kernels_stay_in_bounds():
    # Optimization would only lengthen the compilation.
    environment = {**os.environ, "NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"}
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *FUZZ_TESTS]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
