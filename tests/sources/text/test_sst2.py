import pytest

import torch_minddata as tmd


def test_quotes_are_literal_and_bom_crlf_and_blank_lines_are_ignored(tmp_path):
    (tmp_path / "train.tsv").write_bytes(b'\xef\xbb\xbfsentence\tlabel\r\n"so \t1\r\n\r\n\t\r\nn\xc3\xa9e\r " \t0')
    assert list(tmd.SST2Dataset(tmp_path)) == [{"sentence": '"so ', "label": 1}, {"sentence": 'née\r " ', "label": 0}]


def test_the_test_split_has_no_label_column(data_dir):
    dataset = tmd.SST2Dataset(data_dir, "test")
    assert list(dataset[[0, 1]]) == ["sentence"]
    with pytest.raises(AttributeError, match="no targets"):
        dataset.class_indices()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"good\t1\nbad\t0\n", "line 1: the header is"),
        (b"sentence\tlabel\ngood\t1\nbad\n", "line 3: 1 field, expected 2"),
        (b"sentence\tlabel\ngood\t1\n\nbad\tno\n", "line 4: column 'label' holds 'no'"),
        (b"sentence\tlabel\ngood\t\n", "line 2: column 'label' holds ''"),
        (b"sentence\tlabel\ngood\t4\n", "line 2: the label is 4"),
        (b"sentence\tlabel\nna\xefve\t1\n", "line 2: byte 0xef is not UTF-8"),
        (b"sentence\tlabel\n", "no rows"),
        (b"", "no rows"),
        (b"sentence\tlabel\rgood\t1\r", "lone CR"),
    ],
)
def test_malformed_file_raises_with_its_path_and_cause(tmp_path, content, message):
    (tmp_path / "train.tsv").write_bytes(content)
    with pytest.raises(tmd.DataError, match=rf"train\.tsv.*{message}"):
        tmd.SST2Dataset(tmp_path)
