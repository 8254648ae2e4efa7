"""The GTZAN corpus of music genres."""

from ...storage.paths import PathLike
from ..base.column_readers import TextReader
from ..base.corpus import resolve_choice
from .recordings import AudioCorpus

# The usual split, in which no artist occurs in two parts. Each genre has a code for each of its 100 clips, and "."
# excludes a faulty clip.
_SPLIT_CODES = {"train": "a", "valid": "v", "test": "t"}
_CLIP_SPLITS = {
    "blues": "vvvvvvvvvvvvtttttttttttttttttaaaaaaaaaaaaaaaaaaaaavvvvvvvvvvvttttttttttttaaaaaaaaaaaaaaaaaaaaaaaaatt",
    "classical": "vvvvvvvvvvvtttttttttttttttttttaaaatttttttt.aaaaaataaaaaaaaaaaaaaaaaavvvvvvvvvtttaaaaaaaaaaaaaaaaaaaa",
    "country": "vvvvvvvv.vvvvvvvvvvaaaaaaaavaatttttttttttvvttvtttvtt.ttttttttttttaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
    "disco": "vtvvvavvvvvvvvvaaaaaataaaaaaaaaaaaaaaa.aaaaaaavava..vaa.aata.atttttvvta.vaavtttttttttttttavttttvtt.t",
    "hiphop": "t.aaaaaaaaaaaaaaaaaaaaaaaattaataaaaaaaa.taattt.....ttttaaaaaaatttttttttttttt.aaaavvvvvvvvvvvvvvvvvvt",
    "jazz": "aavvvvvvvvvaaaaaaaaaaaaaavvvvvvvv........a.....aaaaaaaaaaaaaaaaaaaaaaaaaattttttttttttttttttttttttttt",
    "metal": "vvaa.avvvvvvttttvvvvvattattttttttt.avvtt......aaaaaaaaaaaa.aaaaaaaatvataatttvvtaavvtatattaaaaaaaaaaa",
    "pop": "ttaaaaaaaavaatt.aaaaa..aaaaaaa.aaaaaa.aaaaata.a..aa..v.v..vvvvvtttt..tttttttttttavtvvvv.tttttttttaaa",
    "reggae": "aaa.a.a..a.aa.aaaaaaaaaaaaaaaaaaa.ttttttt.aaaatttaaattaaaaaaavvatttttavtv.v.vvvt..tttv.tttt.vvvvvvvv",
    "rock": "aaaaaaaaaattttttaaaaaaaaaaatttttttttttvttttttttttvvvvvvvvaaaaaaaaaaaaaavvvvvvvvvvvvvvvtttttaaaaaaaaa",
}


class GTZANDataset(AudioCorpus):
    """Music clips. Columns: `waveform`, `sample_rate`, `label` (the genre, whose index is in `targets`). `usage` is
    `train`, `valid` or `test` of the usual split, without the clips that are missing, or `all`.

    Example:
        >>> GTZANDataset("data/genres", "test")[0]["label"]
        'blues'
    """

    layout = "genres/ with <genre>/<genre>.00000.wav"
    directory_names = ("genres",)

    def __init__(self, dataset_dir: PathLike, usage: str | None = "train") -> None:
        usage = resolve_choice("usage", usage, (*_SPLIT_CODES, "all"))
        self._find_root(dataset_dir)
        paths = []
        labels = []
        for genre in self._list_subdirectories():
            if genre not in _CLIP_SPLITS:
                continue
            file_names = self._list_files(genre, ".wav")
            if usage != "all":
                split_names = _list_split_file_names(genre, usage)
                file_names = [name for name in file_names if name in split_names]
            paths += [f"{genre}/{name}" for name in file_names]
            labels += [genre] * len(file_names)
        self._define_audio_columns(paths, {"label": TextReader(labels)}, usage=usage)
        self._encode_class_names(list(_CLIP_SPLITS), labels)


def _list_split_file_names(genre: str, split: str) -> set[str]:
    return {f"{genre}.{index:05}.wav" for index, code in enumerate(_CLIP_SPLITS[genre]) if code == _SPLIT_CODES[split]}
