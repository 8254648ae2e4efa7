import pytest

import torch_minddata as tmd


def create_csv_stream(path, values, **order):
    path.write_text("number,text\n" + "".join(f"{value},row {value}\n" for value in values))
    return tmd.CSVDataset(path, column_defaults=[0], **order)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("batch_size", [100, 3000])
def test_merged_reads_give_the_rows_of_the_stream_in_separate_tensors(tmp_path, shuffle, batch_size):
    path = tmp_path / "a.csv"
    expected = [row["number"] for row in create_csv_stream(path, range(20_050), shuffle=shuffle)]
    batches = list(tmd.CSVDataset(path, column_defaults=[0], shuffle=shuffle).batch(batch_size))
    assert len(batches) == -(-len(expected) // batch_size)
    for batch_index, batch in enumerate(batches):
        numbers = expected[batch_index * batch_size : (batch_index + 1) * batch_size]
        assert batch["number"].tolist() == numbers
        assert batch["text"] == [f"row {number}" for number in numbers]
        assert batch["number"].untyped_storage().nbytes() == batch["number"].nbytes


def test_invalid_row_raises_only_after_the_batches_before_it(tmp_path):
    batches = iter(create_csv_stream(tmp_path / "a.csv", [*range(55), "x", *range(50)]).batch(10))
    assert [next(batches)["number"][0].item() for _ in range(5)] == [0, 10, 20, 30, 40]
    with pytest.raises(tmd.DataError, match="line 57: column 'number' holds 'x'"):
        next(batches)
