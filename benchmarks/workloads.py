"""Each workload's corpora and implementations."""

from typing import NamedTuple

from .runner import TMD_MODULE, Implementation


class Library(NamedTuple):
    """The defaults for one module of `benchmarks.implementations`."""

    label: str
    worker_counts: tuple[int, ...]  # the numbers of workers or threads to measure


class Workload(NamedTuple):
    corpus_names: list[str]
    implementations: list[Implementation]


LIBRARIES = {
    TMD_MODULE: Library("tmd", (0, 2)),
    "pytorch": Library("torchvision", (0, 2)),
    "timm": Library("timm", (2,)),
    "albumentations": Library("Albumentations", (2,)),
    "hugging_face": Library("datasets", (0, 2)),
    "mindspore": Library("MindSpore", (1, 2)),
    "hf_tokenizers": Library("tokenizers", (0,)),
    "dali": Library("DALI", (2,)),
}


def list_implementations(modules, function, label=None, worker_counts=None, **settings):
    return [
        Implementation(label or LIBRARIES[module].label, module, function, num_workers, settings)
        for module in modules
        for num_workers in worker_counts or LIBRARIES[module].worker_counts
    ]


def _list_call_styles(function, call_styles, **settings):
    implementations = []
    for call_style in call_styles:
        label = f"tmd, .{call_style}"
        implementations += list_implementations([TMD_MODULE], function, label, call_style=call_style, **settings)
    return implementations


def _list_parallel_implementations(function, peer_modules, **settings):
    """For workloads on which the peers are always fastest with one worker per core."""
    return [
        *list_implementations([TMD_MODULE], function, **settings),
        *list_implementations(peer_modules, function, worker_counts=(2,), **settings),
    ]


def _list_jpeg_implementations(corpus, train):
    return _list_parallel_implementations("load_jpegs", ["pytorch", "mindspore", "dali"], corpus=corpus, train=train)


def _list_pack_implementations(pack_format):
    label = f"tmd, {pack_format} pack"
    pack = f"sun397-{pack_format}.mindrecord"
    return list_implementations([TMD_MODULE], "load_jpegs", label, corpus="SUN397", train=True, pack=pack)


def _define_fixed_size_workloads(name, corpus_names, corpus):
    plain = _list_parallel_implementations("load_fixed_size", ["pytorch", "mindspore"], corpus=corpus, augment=False)
    augmented = _list_parallel_implementations(
        "load_fixed_size", ["pytorch", "mindspore", "dali"], corpus=corpus, augment=True
    )
    return {
        f"{name}, plain": Workload(corpus_names, plain),
        f"{name}, pad-crop, flip, normalize": Workload(corpus_names, augmented),
    }


def _define_token_id_workload(language, kind):
    settings = {"language": language, "kind": kind}
    implementations = list_implementations([TMD_MODULE, "mindspore"], "load_token_ids", **settings)
    if kind == "bert":
        implementations += list_implementations(["hf_tokenizers"], "load_token_ids", **settings)
    else:
        implementations += list_implementations(["pytorch"], "load_token_ids", label="a Python loop", **settings)
    return Workload(["prose"], implementations)


WORKLOADS = {
    **_define_fixed_size_workloads("STL-10", ["stl10"], "stl10"),
    **_define_fixed_size_workloads("CIFAR-10", ["small_images"], "cifar10"),
    **_define_fixed_size_workloads("MNIST", ["small_images"], "mnist"),
    "SUN397, train": Workload(
        ["sun397", "sun397_packs"],
        _list_jpeg_implementations("SUN397", train=True)
        + _list_pack_implementations("raw")
        + _list_pack_implementations("jpeg"),
    ),
    "SUN397, eval": Workload(["sun397"], _list_jpeg_implementations("SUN397", train=False)),
    "ImageFolder, train": Workload(["photos"], _list_jpeg_implementations("photos", train=True)),
    "ImageFolder, RandAugment": Workload(
        ["photos"],
        _list_parallel_implementations("load_rand_augment", ["pytorch", "timm", "albumentations", "dali"])
        + list_implementations(["pytorch"], "load_rand_augment", "torchvision, Pillow", (2,), uses_pillow=True),
    ),
    "VOC, boxes": Workload(["photos"], _list_parallel_implementations("load_voc", ["pytorch", "mindspore"])),
    "Speech Commands, padded": Workload(
        ["commands"],
        list_implementations([TMD_MODULE, "mindspore"], "load_speech_commands")
        + list_implementations(["pytorch"], "load_speech_commands", label="soundfile"),
    ),
    "AG News": Workload(["ag_news"], list_implementations([TMD_MODULE, "hugging_face", "mindspore"], "load_ag_news")),
    "TFRecord, token rows": Workload(
        ["examples"],
        list_implementations([TMD_MODULE, "mindspore"], "load_tfrecord")
        + list_implementations(["pytorch"], "load_tfrecord", label="tfrecord", worker_counts=(0,)),
    ),
    "NumPy slices": Workload(
        [],
        list_implementations([TMD_MODULE], "load_numpy_slices")
        + list_implementations(["mindspore"], "load_numpy_slices", worker_counts=(1,))
        + list_implementations(["pytorch"], "load_numpy_slices", label="TensorDataset", worker_counts=(0,)),
    ),
    "TED-LIUM, padded": Workload(
        ["tedlium"],
        list_implementations([TMD_MODULE], "load_tedlium")
        + list_implementations(["pytorch"], "load_tedlium", label="soundfile"),
    ),
    "SST-2": Workload(["sst2"], list_implementations([TMD_MODULE, "hugging_face", "mindspore"], "load_sst2")),
    "Text lines, in order": Workload(
        ["text"],
        list_implementations([TMD_MODULE, "hugging_face", "mindspore"], "load_lines", shuffle=False)
        + _list_call_styles("load_lines", ["batch"], shuffle=False),
    ),
    "Text lines, shuffled": Workload(
        ["text"],
        list_implementations([TMD_MODULE, "hugging_face"], "load_lines", shuffle=True)
        + _list_call_styles("load_lines", ["batch", "indexed"], shuffle=True),
    ),
    "CSV, shuffled": Workload(
        ["csv"],
        list_implementations([TMD_MODULE, "hugging_face"], "load_csv")
        + _list_call_styles("load_csv", ["batch", "indexed"]),
    ),
    "To ids, white space, English": _define_token_id_workload("english", "words"),
    "To ids, white space, Chinese": _define_token_id_workload("chinese", "words"),
    "To ids, BERT, English": _define_token_id_workload("english", "bert"),
    "To ids, BERT, Chinese": _define_token_id_workload("chinese", "bert"),
    "MindRecord, token rows": Workload(
        ["records"], list_implementations([TMD_MODULE, "mindspore"], "read_records", kind="tokens")
    ),
    "MindRecord, blobs": Workload(
        ["records"], list_implementations([TMD_MODULE, "mindspore"], "read_records", kind="blobs")
    ),
    "MindRecord, writing token rows": Workload(
        [], list_implementations([TMD_MODULE, "mindspore"], "write_records", worker_counts=(0,), kind="tokens")
    ),
    "MindRecord, writing blobs": Workload(
        [], list_implementations([TMD_MODULE, "mindspore"], "write_records", worker_counts=(0,), kind="blobs")
    ),
}
