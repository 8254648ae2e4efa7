import hashlib
import http.server
import multiprocessing
import shutil
import threading
from functools import partial

import pytest

import torch_minddata as tmd
from torch_minddata.sources.text import sst2
from torch_minddata.storage.download import Archive, download_archives

from ..helpers import are_equal


class RecordingHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, message_format, *arguments):
        self.server.request_methods.append(self.command)


@pytest.fixture
def server(data_dir, tmp_path_factory, monkeypatch):
    """A local HTTP server with archives of SST-2, from which `SST2Dataset` downloads."""
    served_directory = tmp_path_factory.mktemp("served")
    for archive_format in ("zip", "gztar"):
        shutil.make_archive(served_directory / "SST-2", archive_format, data_dir, "SST-2")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(RecordingHandler, directory=served_directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.request_methods = []

        def make_archive(file_name="SST-2.zip", algorithm="md5"):
            checksum = hashlib.new(algorithm, (served_directory / file_name).read_bytes()).hexdigest()
            return Archive(f"http://127.0.0.1:{server.server_port}/{file_name}", checksum, "train.tsv", "SST-2")

        server.make_archive = make_archive
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(sst2, "_ARCHIVE", make_archive())
        yield server
        server.shutdown()


def list_paths_without_locks(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if path.suffix != ".lock")


@pytest.mark.parametrize("subdirectory", ["", "SST-2", "new/deeper"])
def test_concurrent_ranks_download_once(subdirectory, server, data_dir, tmp_path):
    open_dataset = partial(tmd.SST2Dataset, tmp_path / subdirectory, download=True)
    processes = [multiprocessing.get_context("fork").Process(target=open_dataset) for _ in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert are_equal(list(open_dataset()), list(tmd.SST2Dataset(data_dir)))
    assert are_equal(open_dataset()[0], tmd.SST2Dataset(tmp_path / subdirectory)[0])
    assert 1 <= server.request_methods.count("GET") <= 2  # torchvision first checks for a redirect
    assert list_paths_without_locks(tmp_path / subdirectory.removesuffix("SST-2")) == [
        "SST-2",
        "SST-2/dev.tsv",
        "SST-2/test.tsv",
        "SST-2/train.tsv",
    ]


@pytest.mark.parametrize("algorithm", ["md5", "sha256"])
def test_checksum_mismatch_leaves_no_file_and_retry_keeps_existing_files(algorithm, server, tmp_path):
    root = tmp_path / "corpus"
    archive = server.make_archive("SST-2.tar.gz", algorithm)
    with pytest.raises(tmd.DataError, match="does not have the checksum"):
        download_archives(root, [archive._replace(checksum=archive.checksum[::-1])], "")
    assert list_paths_without_locks(tmp_path) == []

    root.mkdir()
    (root / "dev.tsv").write_text("existing contents")
    download_archives(root, [archive], "")
    assert list_paths_without_locks(root) == ["dev.tsv", "test.tsv", "train.tsv"]
    assert (root / "dev.tsv").read_text() == "existing contents"


def test_error_for_unavailable_url_explains_manual_installation(server, tmp_path, monkeypatch):
    archive = server.make_archive()
    monkeypatch.setattr(sst2, "_ARCHIVE", archive._replace(url=archive.url + ".missing"))
    with pytest.raises(OSError, match=r"404.*put it in .*SST-2 yourself. Expected layout"):
        tmd.SST2Dataset(tmp_path, download=True)
    assert list_paths_without_locks(tmp_path) == []
    with pytest.raises(TypeError, match=r"no address.*Expected layout: cityscapes/"):
        tmd.CityscapesDataset(tmp_path, download=True)
