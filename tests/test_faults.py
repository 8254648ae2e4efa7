"""End-to-end pipelines on directories with stray files, and under faults."""

import gc
import multiprocessing
import os
import shutil
import signal
import sys
import threading
from functools import partial
from pathlib import Path

import pytest
from torch.utils.data import DataLoader

import torch_minddata as tmd

from .helpers import Numbers, are_equal, start_python, wait_for_output
from .sources.test_contract import ON_DISK_SOURCES

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def cluttered_directory(data_dir, tmp_path_factory):
    """The corpora as symlinks among macOS and Jupyter files, in read-only directories with special characters."""
    root = tmp_path_factory.mktemp("home") / "my [data] é*"
    shutil.copytree(data_dir, root, copy_function=os.symlink)
    directories = [root, *(path for path in root.rglob("*") if path.is_dir())]
    for directory in directories:
        checkpoints = directory / ".ipynb_checkpoints"
        checkpoints.mkdir()
        for path in list(directory.iterdir()):
            for stray in (directory / f"._{path.name}", checkpoints / path.name, directory / ".DS_Store"):
                stray.write_bytes(b"\0\5\26\7\xff")
        directory.chmod(0o555)
    yield root
    for directory in directories:
        directory.chmod(0o755)


@pytest.mark.parametrize("name", ON_DISK_SOURCES)
def test_a_directory_with_stray_files_reads_like_a_clean_one(name, cluttered_directory, data_dir, monkeypatch):
    monkeypatch.setenv("HOME", str(cluttered_directory.parent))
    assert are_equal(
        list(ON_DISK_SOURCES[name](Path("~", cluttered_directory.name))), list(ON_DISK_SOURCES[name](data_dir))
    )


@pytest.mark.parametrize("name", ON_DISK_SOURCES)
def test_rows_do_not_depend_on_the_order_of_directory_listings(name, data_dir, monkeypatch):
    class ScandirResult(list):
        def __enter__(self):
            return self

        def __exit__(self, *_):
            return None

    expected = list(ON_DISK_SOURCES[name](data_dir))
    listdir = os.listdir
    scandir = os.scandir
    monkeypatch.setattr(os, "listdir", lambda path: listdir(path)[::-1])
    monkeypatch.setattr(os, "scandir", lambda path: ScandirResult(list(scandir(path))[::-1]))
    assert are_equal(list(ON_DISK_SOURCES[name](data_dir)), expected)


SOURCE_FACTORIES = ON_DISK_SOURCES | {"stl10 fold": partial(tmd.STL10Dataset, folds=1)}


def copy_corpus(name, data_dir, tmp_path):
    for top_level_name in {
        Path(file).relative_to(data_dir).parts[0] for file in SOURCE_FACTORIES[name](data_dir).files
    }:
        for path in data_dir.glob(f"{top_level_name}*"):
            copy_path = shutil.copytree if path.is_dir() else shutil.copy
            copy_path(path, tmp_path / path.name)
    return partial(SOURCE_FACTORIES[name], tmp_path)


@pytest.fixture(scope="module")
def opened_paths():
    """A set to which every path that Python opens is added."""
    paths = set()
    is_recording = True

    def record_open(event, arguments):
        if is_recording and event == "open":
            paths.add(str(arguments[0]))

    sys.addaudithook(record_open)
    yield paths
    is_recording = False  # an audit hook cannot be removed


@pytest.mark.parametrize("name", SOURCE_FACTORIES)
def test_a_file_that_is_truncated_after_opening_yields_no_stale_rows(name, data_dir, tmp_path, opened_paths):
    open_source = copy_corpus(name, data_dir, tmp_path)
    opened_paths.clear()
    listed = {Path(file).suffix: file for file in open_source().files}.values()
    parsed = {path for path in opened_paths if path.startswith(str(tmp_path)) and os.path.isfile(path)}
    for file in map(Path, parsed.union(listed)):
        if file.name in ("class_names.txt", "fine_label_names.txt"):  # no row depends on them
            continue
        data = open_source()
        original_bytes = file.read_bytes()
        before = list(data)
        file.write_bytes(original_bytes[:10])
        try:
            assert not are_equal(list(data) + list(data), before * 2), file
        except tmd.DataError as error:
            assert file.name in str(error)
        file.write_bytes(original_bytes)


@pytest.mark.parametrize(
    ("name", "get_annotation_path"),
    [
        ("VOC boxes", lambda path: path.parents[1] / "Annotations" / f"{path.stem}.xml"),
        ("KITTI", lambda path: path.parents[1] / "label_2" / f"{path.stem}.txt"),
        ("LibriTTS", lambda path: next(path.parent.glob("*.trans.tsv"))),
    ],
)
def test_the_first_read_of_a_row_detects_that_its_annotation_file_has_changed(
    name, get_annotation_path, data_dir, tmp_path
):
    open_source = copy_corpus(name, data_dir, tmp_path)
    for row in range(len(open_source())):
        data = open_source()
        file = get_annotation_path(Path(data.locate(row)))
        os.utime(file, ns=(row, row))
        with pytest.raises(tmd.DataError, match=f"{file.name}: the file has changed"):
            data[row]


@pytest.mark.parametrize("uses_queue", [False, True])
def test_a_killed_worker_is_an_error_and_leaves_no_process(uses_queue):
    def kill_worker_at_row_9(n):
        if n == 9:
            os.kill(os.getpid(), signal.SIGKILL)
        return n

    before = multiprocessing.active_children()
    loader = DataLoader(
        Numbers(40).project("n").map(kill_worker_at_row_9), 2, num_workers=2, multiprocessing_context="fork"
    )
    with pytest.raises(RuntimeError, match="worker"):
        list(tmd.DeviceQueue(loader, "cpu") if uses_queue else loader)
    for thread in threading.enumerate():
        if thread.name == "DeviceQueue":
            thread.join(60)
    gc.collect()
    assert multiprocessing.active_children() == before


@linux_only
def test_ctrl_c_while_saving_leaves_no_output(tmp_path):
    script = f"""
import time, torch_minddata as tmd
def block_at_row_3000(n):
    if n >= 3000:
        print("writing", flush=True)
        time.sleep(600)
    return n
tmd.NumpySlicesDataset({{"n": range(9000)}}).map(block_at_row_3000).save({str(tmp_path / "out")!r})
"""
    process = start_python("-c", script, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler))
    assert process.stdout.readline() == "writing\n" and list(tmp_path.iterdir())
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in wait_for_output(process, succeeds=False)
    assert list(tmp_path.iterdir()) == []


def measure_resources():
    """Return the number of objects, the anonymous memory in kB, and the numbers of threads and of handles."""
    gc.collect()
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    maps = Path("/proc/self/maps").read_text().count("/dev/shm/")
    return (
        len(gc.get_objects()),
        int(status["RssAnon"].split()[0]),
        threading.active_count(),
        len(os.listdir("/proc/self/fd")) + maps,
    )


@linux_only
@pytest.mark.parametrize("num_workers", [0, 2])
def test_fifty_epochs_use_no_more_resources_than_ten(data_dir, num_workers):
    images = tmd.STL10Dataset(data_dir).map([tmd.vision.RandomCrop(96, 4), tmd.vision.Normalize(0.5, 0.5)])
    settings = {"num_workers": num_workers, "persistent_workers": num_workers > 0}
    loaders = [
        DataLoader(images, 20, sampler=tmd.ShardSampler(images), **settings),
        DataLoader(tmd.TextFileDataset(data_dir / "text/*.txt", shuffle=True).batch(32), None, **settings),
        DataLoader(tmd.MindDataset(data_dir / "talks.mindrecord").pad("waveform"), 10, **settings),
    ]
    queues = [tmd.DeviceQueue(loader, "cpu") for loader in loaders]
    measurements = []
    for epoch in range(50):
        for queue in queues:
            queue.set_epoch(epoch)
            assert sum(1 for _ in queue) == len(queue)
        if epoch in (9, 49):
            measurements.append(measure_resources())
    objects, kilobytes, threads, handles = (late - early for early, late in zip(*measurements, strict=True))
    assert objects < 200 and kilobytes < 40_000 and threads <= 0 and handles <= 8
