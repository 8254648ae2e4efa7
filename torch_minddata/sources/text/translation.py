"""Corpora of sentence pairs."""

import re
from collections.abc import Collection, Sequence
from itertools import permutations
from pathlib import Path

from ...core.errors import DataError
from ...formats.text.listings import read_line_pairs, transpose_rows
from ...formats.text.xml_file import read_xml
from ...storage.paths import PathLike, path_exists
from ..base.column_readers import TextReader
from ..base.corpus import Corpus, resolve_choice, resolve_splits

_METADATA_TAG = re.compile("<(url|keywords|talkid|description|reviewer|translator|title|speaker|doc|/doc)")
# In the order of the usage "all". The archives have no directory, but MindSpore expects one for each.
_MULTI30K_TEMPLATES = {
    "test": ("mmt16_task1_test/test.{}", "test.{}", "test2016.{}", "test_2016_flickr.{}"),
    "train": ("training/train.{}", "train.{}"),
    "valid": ("validation/val.{}", "val.{}"),
}
_IWSLT2016_SETS = ("dev2010", "tst2010", "tst2011", "tst2012", "tst2013", "tst2014")


def _resolve_language_pair(
    language_pair: Sequence[str] | None, choices: Collection[tuple[str, str]]
) -> tuple[str, ...]:
    return resolve_choice("language_pair", None if language_pair is None else tuple(language_pair), choices)


class _ParallelCorpus(Corpus):
    def _load_sentences(self, path_templates: list[str], language_pair: Sequence[str], usage: str | None) -> None:
        """Define the columns. Each of `path_templates` has a `{}` placeholder for the language."""
        path_pairs = [
            [self._require_path(template.format(language)) for language in language_pair] for template in path_templates
        ]
        rows = [row for path_pair in path_pairs for row in self._read_sentence_pairs(*path_pair)]
        texts, translations = transpose_rows(rows, 2)
        readers = {"text": TextReader(texts), "translation": TextReader(translations)}
        paths = [path for path_pair in path_pairs for path in path_pair]
        self._define_columns(readers, paths, usage=usage, language_pair=language_pair)

    def _read_sentence_pairs(self, source_path: Path, target_path: Path) -> list[tuple[str, ...]]:
        return list(zip(*read_line_pairs(source_path, target_path), strict=True))


class Multi30kDataset(_ParallelCorpus):
    """Captions. Columns: `text`, `translation`. `usage` is `train`, `valid`, `test` or `all`; `language_pair` is
    `["en", "de"]` or the reverse.

    Example:
        >>> list(Multi30kDataset("data/Multi30k")[0])
        ['text', 'translation']
    """

    layout = (
        "Multi30k/ with train.{en,de}, val.{en,de} and test.{en,de} (or test2016.* or test_2016_flickr.*), "
        "or the first three within training/, validation/ and mmt16_task1_test/"
    )
    directory_names = ("Multi30k",)

    def __init__(
        self, dataset_dir: PathLike, usage: str | None = "train", language_pair: Sequence[str] | None = None
    ) -> None:
        splits = resolve_splits(usage, ("train", "valid", "test"), list(_MULTI30K_TEMPLATES))
        language_pair = _resolve_language_pair(language_pair, [("en", "de"), ("de", "en")])
        self._find_root(dataset_dir)
        self._load_sentences([self._find_path_template(split) for split in splits], language_pair, usage)

    def _find_path_template(self, split: str) -> str:
        templates = _MULTI30K_TEMPLATES[split]
        existing_templates = (template for template in templates if path_exists(self._root / template.format("en")))
        return next(existing_templates, templates[0])


class _IWSLTCorpus(_ParallelCorpus):
    def _load_talks(
        self,
        dataset_dir: PathLike,
        usage: str | None,
        subdirectory: str,
        language_pair: Sequence[str],
        valid_prefix: str,
        test_prefix: str,
    ) -> None:
        pair_name = "-".join(language_pair)
        path_templates = {
            "train": f"{subdirectory}/train.tags.{pair_name}.{{}}",
            "valid": f"{subdirectory}/{valid_prefix}.{pair_name}.{{}}.xml",
            "test": f"{subdirectory}/{test_prefix}.{pair_name}.{{}}.xml",
        }
        splits = resolve_splits(usage, list(path_templates))
        self._find_root(dataset_dir)
        self._load_sentences([path_templates[split] for split in splits], language_pair, usage)

    def _read_sentence_pairs(self, source_path: Path, target_path: Path) -> list[tuple[str, ...]]:
        if source_path.suffix == ".xml":
            rows = _read_segment_pairs(source_path, target_path)
        else:
            line_pairs = super()._read_sentence_pairs(source_path, target_path)
            rows = [pair for pair in line_pairs if not any(map(_METADATA_TAG.search, pair))]
        return [(text.strip(" "), translation.strip(" ")) for text, translation in rows]


def _read_segment_pairs(source_path: Path, target_path: Path) -> list[tuple[str, ...]]:
    texts = _read_segments(source_path)
    translations = _read_segments(target_path)
    if len(texts) != len(translations):
        raise DataError(f"{source_path} has {len(texts)} segments, but {target_path} has {len(translations)}")
    return list(zip(texts, translations, strict=True))


def _read_segments(path: Path) -> list[str]:
    return [segment.text or "" for segment in read_xml(path).iterfind(".//doc//seg")]


class IWSLT2016Dataset(_IWSLTCorpus):
    """TED talks. Columns: `text`, `translation`. `usage` is `train`, `valid`, `test` or `all`; `language_pair` is `en`
    to or from `de`, `ar`, `cs` or `fr`, by default `["de", "en"]`. A set is `dev2010`, or `tst2010` to `tst2014`.

    Example:
        >>> list(IWSLT2016Dataset("data/2016-01", "valid")[0])
        ['text', 'translation']
    """

    layout = "2016-01/ with texts/<s>/<t>/<s>-<t>/ holding train.tags.* and IWSLT16.TED.*.xml, the inner .tgz unpacked"
    directory_names = ("2016-01",)

    def __init__(
        self,
        dataset_dir: PathLike,
        usage: str | None = "train",
        language_pair: Sequence[str] | None = None,
        valid_set: str | None = "tst2013",
        test_set: str | None = "tst2014",
    ) -> None:
        choices = []
        for language in ("de", "ar", "cs", "fr"):
            choices += [(language, "en"), ("en", language)]
        source, target = _resolve_language_pair(language_pair, choices)
        valid_set = resolve_choice("valid_set", valid_set or "tst2013", _IWSLT2016_SETS)
        test_set = resolve_choice("test_set", test_set or "tst2014", _IWSLT2016_SETS)
        subdirectory = f"texts/{source}/{target}/{source}-{target}"
        self._load_talks(
            dataset_dir, usage, subdirectory, (source, target), f"IWSLT16.TED.{valid_set}", f"IWSLT16.TED.{test_set}"
        )


class IWSLT2017Dataset(_IWSLTCorpus):
    """TED talks. Columns: `text`, `translation`. `usage` is `train`, `valid`, `test` or `all`; `language_pair` is any
    two of `de`, `en`, `it`, `nl` and `ro`, by default `["de", "en"]`.

    Example:
        >>> list(IWSLT2017Dataset("data/2017-01-trnmted")[0])
        ['text', 'translation']
    """

    layout = "2017-01-trnmted/ with texts/DeEnItNlRo/DeEnItNlRo/DeEnItNlRo-DeEnItNlRo/, the inner .tgz unpacked"
    directory_names = ("2017-01-trnmted",)

    def __init__(
        self, dataset_dir: PathLike, usage: str | None = "train", language_pair: Sequence[str] | None = None
    ) -> None:
        choices = list(permutations(("de", "en", "it", "nl", "ro"), 2))
        language_pair = _resolve_language_pair(language_pair, choices)
        subdirectory = "texts/DeEnItNlRo/DeEnItNlRo/DeEnItNlRo-DeEnItNlRo"
        self._load_talks(dataset_dir, usage, subdirectory, language_pair, "IWSLT17.TED.dev2010", "IWSLT17.TED.tst2010")
