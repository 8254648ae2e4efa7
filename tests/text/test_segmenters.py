import pickle
import sys

import pytest
import sentencepiece

import torch_minddata as tmd
from torch_minddata.text import JiebaTokenizer, SentencePieceTokenizer

from .samples import map_as_batch


def test_jieba_segments_according_to_mode():
    line = "他来到了网易杭研大厦"
    assert JiebaTokenizer()(line) == ["他", "来到", "了", "网易", "杭研", "大厦"]
    assert JiebaTokenizer(mode="mp")(line) == ["他", "来到", "了", "网易", "杭", "研", "大厦"]
    assert JiebaTokenizer(mode="hmm")("我来到北京清华大学") == ["我来", "到", "北京", "清华大学"]


def test_dictionaries_and_added_words_survive_pickling(tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("\ufeff天天 5 n\r\n很好 3\r\n", "utf-8")
    tokenizer = JiebaTokenizer(mp_path=path, mode="mp")
    assert tokenizer("今天天气很好") == ["今", "天天", "气", "很好"]
    tokenizer.add_word("气很好", 99)
    unpickled = pickle.loads(pickle.dumps(tokenizer))
    assert tokenizer("今天天气很好") == unpickled("今天天气很好") == ["今", "天天", "气很好"]
    path.write_text("天天 5.5\n", "utf-8")
    with pytest.raises(tmd.DataError, match="line 1: expected"):
        tokenizer.add_dict(path)


def test_sentencepiece_tokenizer_matches_library(data_dir, tmp_path):
    lines = [*tmd.SST2Dataset(data_dir)[:]["sentence"], "", "é 中"]
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_prefix=tmp_path / "m", vocab_size=30)
    processor = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "m.model"))
    assert map_as_batch(SentencePieceTokenizer(tmp_path / "m.model"), lines) == processor.encode(lines, out_type=str)
    id_tokenizer = pickle.loads(pickle.dumps(SentencePieceTokenizer(tmp_path / "m.model", "int")))
    assert [row.tolist() for row in map_as_batch(id_tokenizer, lines)] == processor.encode(lines)
    with pytest.raises(tmd.DataError, match="not a SentencePiece model"):
        SentencePieceTokenizer(tmp_path / "m.vocab")


@pytest.mark.parametrize(
    "module, create_tokenizer", [("rjieba", JiebaTokenizer), ("sentencepiece", lambda: SentencePieceTokenizer("m"))]
)
def test_missing_extra_error_reports_install_command(module, create_tokenizer, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"pip install {module}"):
        create_tokenizer()
