"""MATLAB files, through SciPy."""

import io
from pathlib import Path
from typing import Any

from ..core.errors import DataError
from ..core.extras import import_extra
from ..storage.files import open_file


def load_variables(source: Path | bytes, *names: str) -> list[Any]:
    """Return the variables `names` of a MATLAB file. `source` is the path of the file, or its contents."""
    loadmat = import_extra("scipy.io", "matlab").loadmat
    error_prefix = f"{source}: " if isinstance(source, Path) else ""
    try:
        with open_file(source) if isinstance(source, Path) else io.BytesIO(source) as file:
            variables = loadmat(file, variable_names=names)
    except MemoryError:
        raise
    except Exception as error:  # SciPy raises errors of many types
        raise DataError(f"{error_prefix}not a valid MATLAB 5 file ({error})") from None
    if missing_names := [name for name in names if name not in variables]:
        raise DataError(f"{error_prefix}the file has no variable {missing_names[0]!r}")
    return [variables[name] for name in names]
