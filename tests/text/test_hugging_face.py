import pytest
from torch.utils.data import DataLoader
from transformers import AutoTokenizer

import torch_minddata as tmd
from torch_minddata import text

from ..helpers import are_equal


@pytest.fixture(scope="module")
def bert():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 5)
        try:
            return AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
        except OSError as error:
            pytest.skip(f"the tokenizer cannot be downloaded: {error}")


@pytest.mark.parametrize("num_workers", [0, 1])
def test_hugging_face_tokenizer_in_map_and_map_batch_matches_bert_tokenizer(bert, num_workers, data_dir):
    data = tmd.SST2Dataset(data_dir).map(lambda sentence: f"Naïvely, {sentence}, 北京 tokenizations!", "sentence")
    expected = bert(data[:]["sentence"], padding=True, return_tensors="pt")
    vocab = text.Vocab.from_dict(bert.get_vocab())
    builtin_transforms = [
        text.BertTokenizer(vocab, lower_case=True),
        text.AddToken("[CLS]"),
        text.AddToken("[SEP]", begin=False),
        text.Lookup(vocab, data_type=expected["input_ids"].dtype),
    ]
    pipelines = [
        data.map(bert, "sentence").pad("input_ids"),
        data.map_batch(lambda batch: {**batch, **bert(batch["sentence"], padding=True, return_tensors="pt")}),
        data.map_batch(lambda batch: {**batch, **bert(batch["sentence"])}).pad("input_ids"),
        data.map(builtin_transforms, "sentence", "input_ids").pad("input_ids"),
    ]
    for pipeline in pipelines:
        (batch,) = DataLoader(pipeline, len(data), num_workers=num_workers)
        assert are_equal(batch["input_ids"], expected["input_ids"])
        assert are_equal(batch["label"], data[:]["label"])
