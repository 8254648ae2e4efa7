import shutil

import torch_minddata as tmd

from ...helpers import Numbers, write_numbered_files


def get_fingerprint(data):
    return data._tmd_get_all_rows("test").get_fingerprint()


def fail(*values):
    raise AssertionError("the function must not be called")


def test_a_copy_of_a_corpus_has_its_fingerprint(data_dir, tmp_path):
    shutil.copytree(data_dir / "stl10_binary", tmp_path / "other")
    assert get_fingerprint(tmd.STL10Dataset(tmp_path / "other")) == get_fingerprint(tmd.STL10Dataset(data_dir))
    assert get_fingerprint(tmd.STL10Dataset(data_dir, "test")) != get_fingerprint(tmd.STL10Dataset(data_dir))


def test_the_fingerprint_is_cached(tmp_path):
    data = Numbers(3)
    data.files = write_numbered_files(tmp_path, [3])
    fingerprint = get_fingerprint(data)
    data.files[0].unlink()
    assert get_fingerprint(data) == fingerprint


def test_column_operations_and_stream_functions_keep_the_fingerprint(tmp_path):
    stream = tmd.TextFileDataset(write_numbered_files(tmp_path, [5, 5]))
    derived = stream.map(fail).filter(fail).flat_map(fail).rename({"a": "b"}).batch(2).map_batch(fail).pad("b")
    assert get_fingerprint(derived) == get_fingerprint(stream.indexed()) == get_fingerprint(stream)


def test_a_slice_has_one_fingerprint_in_all_its_forms(tmp_path):
    stream = tmd.TextFileDataset(write_numbered_files(tmp_path, [9]))
    reader = stream.filter(fail).take(3).map(fail)._tmd_get_all_rows("test")
    assert reader.get_fingerprint() == reader.to_sequential().get_fingerprint() == get_fingerprint(stream.take(3))


def test_selections_and_combinations_differ():
    data = Numbers(10)
    head = data.take(5)
    tail = data.skip(5)
    filtered = [data.filter(lambda n: n % 2, "n"), data.filter(lambda n: n > 4, "n")]
    variants = [
        data,
        head,
        tail,
        data.take(4),
        *data.split([5, 5]),
        *filtered,
        head + tail,
        tail + head,
        head.zip(tail),
    ]
    assert len(set(map(get_fingerprint, variants))) == len(variants)
