"""Only `storage/` accesses the file system. The check is syntactic: it recognizes names, and infers no types."""

import ast
import re

import pytest

from ..helpers import ROOT

PACKAGE_DIRECTORY = ROOT / "torch_minddata"

# The modules whose files are inherently local, each with the reason.
ALLOWLIST = {
    "cli/corpora.py": "generates the corpora of the demo in a temporary directory",
    "cli/demo.py": "creates that temporary directory",
    "cli/training.py": "exchanges a model and errors with its child processes through a temporary directory",
    "core/cgroups.py": "reads the CPU quota from /proc and /sys, and is a lower layer than storage",
    "core/launchers.py": "finds the launcher's process in /proc, and is a lower layer than storage",
    "formats/mindrecord/pages.py": "writes pages in place, in the staging directory",
    "formats/mindrecord/staging.py": "locks, syncs and atomically renames the staging directory's files",
    "formats/mindrecord/writer.py": "rewrites, renames and removes files in the staging directory",
    "kernels/cpu/file_reads.py": "calls the C library, for `formats/file_batch.py`, which falls back to storage",
}

# Imported names, fully qualified, that always access the file system.
FILE_SYSTEM_NAMES = re.compile(
    r"""
    (filelock|fileinput|glob|linecache|mmap|shutil|tempfile)\.\w+
    | (bz2|codecs|gzip|io|lzma)\.open | io\.FileIO
    | numpy\.(fromfile|memmap) | pyarrow\.(memory_map|OSFile) | torch\.from_file
    | numba\.(core\.)?types\.ExternalFunction
    | os\.(access|chmod|fdopen|fstat|fsync|fwalk|link|listdir|lstat|makedirs|mkdir|open|posix_fadvise|pread|read)
    | os\.(readlink|remove|rename|replace|rmdir|scandir|stat|symlink|truncate|unlink|utime|walk|write)
    | os\.path\.(exists|getmtime|getsize|isdir|isfile|islink|lexists|realpath|samefile)
    """,
    re.VERBOSE,
)

# Methods that only `Path` has, apart from `ndarray.tofile`.
PATH_METHODS = re.compile(
    r"chmod|exists|glob|is_dir|is_file|is_symlink|iterdir|lstat|mkdir|read_bytes|read_text|readlink|rglob|rmdir"
    r"|samefile|stat|symlink_to|tofile|touch|unlink|write_bytes|write_text"
)

# Methods that other classes have too. They are reported if the receiver is named like a path.
AMBIGUOUS_PATH_METHODS = {"open", "rename", "resolve", "walk"}
PATH_VARIABLE_NAMES = re.compile(r"(\w+_)?(dir|directory|parent|path|root)")

# Library functions that open a path if they are given one. The calling function must use one of `SAFE_SOURCES`.
LIBRARY_READERS = re.compile(
    r"""
    (.+\.)?(loadmat|SentencePieceProcessor)
    | numpy\.(load|save|savez) | torch\.(load|save) | soundfile\.(info|read|SoundFile) | sqlite3\.connect
    | (PIL\.Image|tarfile|wave)\.open | gzip\.GzipFile | zipfile\.ZipFile | xml\.etree\.ElementTree\.(iterparse|parse)
    """,
    re.VERBOSE,
)
SAFE_SOURCES = {"BytesIO", "get_local_path", "open_file", "open_gzip_file", "open_unbuffered_file"}


def collect_imports(tree):
    """Return the qualified name of each imported name. That of a relative import begins with a dot."""
    imports = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                imports[alias.asname or package] = alias.name if alias.asname else package
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            for alias in node.names:
                imports[alias.asname or alias.name] = f"{module}.{alias.name}"
    return imports


def get_qualified_name(node, imports):
    """Return the qualified name of `node`, or "" if it does not begin with an imported name."""
    if isinstance(node, ast.Name):
        return imports.get(node.id, "")
    if isinstance(node, ast.Attribute) and (prefix := get_qualified_name(node.value, imports)):
        return f"{prefix}.{node.attr}"
    return ""


def get_last_name(node):
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return ""


def is_path_expression(node):
    match node:
        case ast.BinOp(op=ast.Div()) | ast.Call(func=ast.Name(id="Path" | "require_path" | "to_absolute_path")):
            return True
    return bool(PATH_VARIABLE_NAMES.fullmatch(get_last_name(node)))


def is_direct_access(node, imports, has_safe_source):
    qualified_name = get_qualified_name(node, imports)
    if qualified_name.startswith("."):  # defined in this package, and checked in its own module
        return False
    if FILE_SYSTEM_NAMES.fullmatch(qualified_name):
        return True
    if isinstance(node, ast.Call):
        function_name = get_qualified_name(node.func, imports) or get_last_name(node.func)
        if LIBRARY_READERS.fullmatch(function_name):
            return not has_safe_source
    match node:
        case ast.Name(id="open", ctx=ast.Load()):
            return True
        case ast.Call(func=ast.Attribute(attr="open"), args=[ast.Constant(value=str()), *_]):  # the argument is a mode
            return True
        case ast.Attribute(value=receiver, attr=method) if method in AMBIGUOUS_PATH_METHODS:
            return is_path_expression(receiver)
        case ast.Attribute(attr=method):
            return bool(PATH_METHODS.fullmatch(method))
    return False


def find_direct_accesses(source):
    """Return the sorted numbers of the lines in `source` that access the file system without `storage/`."""
    tree = ast.parse(source)
    imports = collect_imports(tree)
    line_numbers = set()

    def visit_node(node, has_safe_source):
        if isinstance(node, ast.FunctionDef):
            has_safe_source = any(get_last_name(descendant) in SAFE_SOURCES for descendant in ast.walk(node))
        if is_direct_access(node, imports, has_safe_source):
            line_numbers.add(node.lineno)
        for child in ast.iter_child_nodes(node):
            visit_node(child, has_safe_source)

    visit_node(tree, has_safe_source=False)
    return sorted(line_numbers)


def list_checked_modules():
    modules = [path.relative_to(PACKAGE_DIRECTORY).as_posix() for path in PACKAGE_DIRECTORY.rglob("*.py")]
    return sorted(module for module in modules if not module.startswith("storage/") and module not in ALLOWLIST)


@pytest.mark.parametrize("module", list_checked_modules())
def test_module_accesses_files_only_through_storage(module):
    source = (PACKAGE_DIRECTORY / module).read_text("utf-8")
    lines = source.split("\n")
    violations = [
        f"torch_minddata/{module}:{line_number}: {lines[line_number - 1].strip()}"
        for line_number in find_direct_accesses(source)
    ]
    if violations:
        pytest.fail("\n".join(["direct file access; use torch_minddata.storage:", *violations]), pytrace=False)


@pytest.mark.parametrize("module", ALLOWLIST)
def test_allowlist_has_no_obsolete_entry(module):
    assert find_direct_accesses((PACKAGE_DIRECTORY / module).read_text("utf-8"))


@pytest.mark.parametrize(
    "source",
    [
        "open(name)",
        "import os; map(os.path.getsize, names)",
        "from os import scandir as scan; scan(name)",
        "lazy import shutil; shutil.rmtree(name)",
        "import numpy as np; np.fromfile(name)",
        "filter(Path.is_file, names)",
        "file.open('rb')",
        "(root / name).open()",
        "root.resolve()",
        "import soundfile; soundfile.info(name)",
        "def load_model(name): library.SentencePieceProcessor(model_file=name)",
    ],
)
def test_direct_access_is_detected(source):
    assert find_direct_accesses(source) == [1]


@pytest.mark.parametrize(
    "source",
    [
        "import os; os.path.join(os.fspath(root), name)",
        "is_file(path)",
        "from . import corpora; corpora.write_text(path)",
        "class Task: open: Callable",
        "Shard.open(path)",
        "rank_resolver.resolve()",
        "dataset.rename(names)",
        "from PIL import Image\ndef decode(data): Image.open(io.BytesIO(data))",
        "import sqlite3\ndef connect(path): sqlite3.connect(get_local_path(path))",
    ],
)
def test_other_code_is_not_reported(source):
    assert find_direct_accesses(source) == []
