import json

import pytest

import torch_minddata as tmd


@pytest.mark.parametrize("key", ["id", "idx"])
def test_clue_wsc_test_file_has_either_identifier_key(tmp_path, key):
    spans = {"span1_index": 0, "span1_text": "a", "span2_index": 2, "span2_text": "b"}
    (tmp_path / "test.json").write_text(json.dumps({key: 7, "target": spans, "text": "a b"}))
    assert list(tmd.CLUEDataset(tmp_path / "test.json", "WSC", "test")) == [{"idx": 7, **spans, "text": "a b"}]


def test_clue_label_may_have_only_a_zero_fraction(tmp_path):
    path = tmp_path / "train.json"
    lines = [json.dumps({"sentence1": "a", "sentence2": "b", "label": label}) for label in (1.0, "0.0", "1", 0.5)]
    path.write_text("\n".join(lines[:3]))
    assert tmd.CLUEDataset(path).targets.tolist() == [1, 0, 1]
    path.write_text("\n".join(lines))
    with pytest.raises(tmd.DataError, match="line 4"):
        tmd.CLUEDataset(path)


@pytest.mark.parametrize("test_stem", ["test", "test2016", "test_2016_flickr"])
def test_multi30k_opens_as_extracted(tmp_path, test_stem):
    stems = [test_stem, "train", "val"]
    for stem in stems:
        for language in ("en", "de"):
            (tmp_path / f"{stem}.{language}").write_text(f"{stem} {language}\n\n")
    expected = [{"text": f"{stem} de", "translation": f"{stem} en"} for stem in stems]
    assert list(tmd.Multi30kDataset(tmp_path, "all", ["de", "en"])) == expected


def test_penn_treebank_opens_as_extracted_from_simple_examples(tmp_path):
    directory = tmp_path / "simple-examples/data"
    directory.mkdir(parents=True)
    (directory / "ptb.train.txt").write_text(" a b \n")
    for dataset_dir in (tmp_path, directory.parent, directory):
        assert list(tmd.PennTreebankDataset(dataset_dir)) == [{"text": " a b "}]


def test_named_tables_accept_zero_fractions_and_lines_of_spaces(tmp_path):
    (tmp_path / "train.csv").write_text('"1.0","good"\n  \n2,bad\n')
    assert list(tmd.YelpReviewDataset(tmp_path)) == [{"label": 1, "text": "good"}, {"label": 2, "text": "bad"}]
    (tmp_path / "train.tsv").write_text('sentence\tlabel\n"good"\t1.0\n  \nbad\t0\n')
    assert list(tmd.SST2Dataset(tmp_path)) == [{"sentence": '"good"', "label": 1}, {"sentence": "bad", "label": 0}]
