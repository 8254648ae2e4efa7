import sys

import numpy as np
import pytest
from filelock import FileLock, Timeout

from torch_minddata.storage.cache import get_cache_directory, lock_cache_entry


@pytest.mark.skipif(sys.platform != "linux", reason="other platforms have other default directories")
def test_cache_directory_follows_environment_at_call_time(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "custom"))
    assert get_cache_directory() == tmp_path / "custom/torch_minddata"
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert get_cache_directory() == tmp_path / ".cache/torch_minddata"
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert get_cache_directory() == tmp_path / ".cache/torch_minddata"
    assert list(tmp_path.iterdir()) == []


def test_saved_array_is_loaded_only_under_its_key():
    with lock_cache_entry("blocks/first") as entry:
        assert entry.load_array() is None
        entry.save_array(np.arange(3))
    with lock_cache_entry("blocks/first") as entry:
        assert entry.load_array().tolist() == [0, 1, 2]
    with lock_cache_entry("blocks/second") as entry:
        assert entry.load_array() is None


@pytest.mark.parametrize("truncated_size", [0, 20, -1])
def test_truncated_entry_is_a_cache_miss(truncated_size):
    with lock_cache_entry("key") as entry:
        entry.save_array(np.arange(3))
        path = get_cache_directory() / "key.npy"
        path.write_bytes(path.read_bytes()[:truncated_size])
        assert entry.load_array() is None


def test_unwritable_cache_is_a_cache_miss(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *arguments, **options: tmp_path / "file/cache")
    with lock_cache_entry("blocks/key") as entry:
        entry.save_array(np.arange(3))
        assert entry.load_array() is None


def test_lock_is_exclusive_and_released_after_an_error():
    other_lock = FileLock(get_cache_directory() / "key.lock", timeout=0)
    with pytest.raises(OSError, match="raised by the caller"), lock_cache_entry("key"):
        with pytest.raises(Timeout):
            other_lock.acquire()
        raise OSError("raised by the caller")
    with other_lock:
        assert other_lock.is_locked
