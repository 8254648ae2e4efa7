import os
import subprocess
import sys
from pathlib import Path


def test_text_kernels_match_their_references_with_bounds_checks():
    script_path = Path(__file__).with_name("text_fuzzing.py")
    environment = {**os.environ, "NUMBA_BOUNDSCHECK": "1"}
    result = subprocess.run([sys.executable, script_path], env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
