"""A tiny corpus in each real layout. The content of each image, waveform and line encodes its row index."""

import io
import json
import struct
from functools import partial

import google_crc32c
import numpy as np
import scipy.io
import scipy.sparse
import soundfile
from PIL import Image

import torch_minddata as tmd

ROW_INDICES = range(6)


def write_file(path, content):
    """Write an image, a dict (as MATLAB or JSON, depending on the suffix), bytes, or an iterable of lines."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path, "PNG")  # lossless, whatever the suffix
    elif isinstance(content, dict) and path.suffix == ".mat":
        scipy.io.savemat(path, content)
    elif isinstance(content, dict):
        path.write_text(json.dumps(content))
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.write_bytes("".join(f"{line}\n" for line in content).encode())
    return path


def make_image(index):
    return Image.new("RGB", (12 + index % 3, 10), (index, 100, 200))


def make_mask(value, dtype=np.uint8):
    return Image.fromarray(np.full((10, 12 + value % 3), value, dtype))


def make_pixels(image_count, *shape):
    flat_images = np.arange(image_count)[:, None] + np.arange(np.prod(shape))
    return flat_images.astype(np.uint8).reshape(image_count, *shape)


def encode_audio(index, sample_rate=16000, channel_count=1, subtype="PCM_16", file_format="WAV"):
    """Return an audio file of `100 + index` frames, each with the value `index / 16`."""
    samples = np.full((100 + index, channel_count), index / 16)
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, sample_rate, subtype, format=file_format)
    return buffer.getvalue()


def encode_idx(array):
    type_code = 0x08 if array.itemsize == 1 else 0x0C  # uint8 or int32
    magic_number = type_code << 8 | array.ndim
    return struct.pack(f">{1 + array.ndim}I", magic_number, *array.shape) + array.tobytes()


def _encode_varint(value):
    value %= 1 << 64
    if value <= 0x7F:
        return bytes([value])
    return bytes([value & 0x7F | 0x80]) + _encode_varint(value >> 7)


def _encode_field(field_number, payload):
    """Return a length-delimited protobuf field."""
    return bytes([field_number << 3 | 2]) + _encode_varint(len(payload)) + payload


def _encode_feature(values):
    if values and isinstance(values[0], bytes):
        return _encode_field(1, b"".join(_encode_field(1, value) for value in values))
    if values and isinstance(values[0], float):
        return _encode_field(2, _encode_field(1, np.array(values, "<f4").tobytes()))
    return _encode_field(3, _encode_field(1, b"".join(map(_encode_varint, values))))


def encode_example(**features):
    """Return a serialized `tf.train.Example`, without using a protobuf library."""
    map_entries = []
    for name, values in features.items():
        key_and_value = _encode_field(1, name.encode()) + _encode_field(2, _encode_feature(values))
        map_entries.append(_encode_field(1, key_and_value))
    return _encode_field(1, b"".join(map_entries))


def _append_checksum(data):
    crc = google_crc32c.value(data)
    masked_crc = ((crc >> 15 | crc << 17) + 0xA282EAD8) % (1 << 32)
    return data + struct.pack("<I", masked_crc)


def encode_tfrecord(payloads):
    records = (_append_checksum(struct.pack("<Q", len(payload))) + _append_checksum(payload) for payload in payloads)
    return b"".join(records)


def _write_mnist_and_cifar(root):
    labels = np.array(ROW_INDICES, np.uint8)
    mnist_images = encode_idx(make_pixels(6, 28, 28))
    stems = [f"{name}/raw/{split}" for name in ("MNIST", "FashionMNIST", "KMNIST") for split in ("train", "t10k")]
    for stem in [*stems, "EMNIST/raw/emnist-letters-train"]:
        write_file(root / f"{stem}-images-idx3-ubyte", mnist_images)
        write_file(root / f"{stem}-labels-idx1-ubyte", encode_idx(labels + 1 if stem.endswith("t10k") else labels))
    extended_labels = labels[:, None] + 300 * np.arange(8)
    write_file(root / "QMNIST/raw/qmnist-train-images-idx3-ubyte", mnist_images)
    write_file(root / "QMNIST/raw/qmnist-train-labels-idx2-int", encode_idx(extended_labels.astype(">i4")))

    cifar_images = make_pixels(6, 3072)
    batch_names = [f"data_batch_{number}" for number in range(1, 6)] + ["test_batch"]
    for file_index, name in enumerate(batch_names):
        write_file(root / f"cifar-10-batches-bin/{name}.bin", np.c_[labels + file_index % 3, cifar_images].tobytes())
    write_file(root / "cifar-100-binary/train.bin", np.c_[labels, labels + 90, cifar_images].tobytes())


def _write_digits(root):
    svhn_images = make_pixels(6, 3, 32, 32).transpose(2, 3, 1, 0)
    svhn_labels = np.array(ROW_INDICES, np.uint8)[:, None] + 5
    write_file(root / "SVHN/train_32x32.mat", {"X": svhn_images, "y": svhn_labels})
    usps_lines = []
    semeion_lines = []
    for index in ROW_INDICES:
        usps_pixels = " ".join(f"{position + 1}:{1 if position == index else -1}" for position in range(256))
        usps_lines.append(f"{index + 1} {usps_pixels}")
        one_hot_pixels = np.eye(256)[index]
        one_hot_label = np.eye(10, dtype=int)[index]
        semeion_lines.append(" ".join(map(str, [*one_hot_pixels, *one_hot_label])))
    write_file(root / "USPS/usps", usps_lines)
    write_file(root / "Semeion/semeion.data", semeion_lines)


def _write_photo_tour(root):
    directory = root / "PhotoTour/liberty"
    patch_grid = np.arange(256, dtype=np.uint8).reshape(16, 16).repeat(64, 0).repeat(64, 1)
    write_file(directory / "patches0000.bmp", Image.fromarray(patch_grid))
    write_file(directory / "info.txt", ["0 0"] * 20)
    write_file(
        directory / "m50_100000_100000_0.txt", [f"{index} 1 0 {index + 16} {index % 2} 0 0" for index in ROW_INDICES]
    )


def _write_classification_images(root):
    """Write the image files of the corpora whose rows 0 to 2 are in one class, and rows 3 to 5 in another."""
    for index in ROW_INDICES:
        label = index // 3
        pet = ("cat", "dog")[label]
        for path in (
            f"pets/train/{pet}/{index}.JPG",
            f"caltech101/101_ObjectCategories/{('Faces', 'ant')[label]}/image_000{index}.jpg",
            f"caltech256/256_ObjectCategories/{('001.ak47', '002.american-flag')[label]}/{index}.jpg",
            f"food-101/images/{('apple_pie', 'pie')[label]}/{index}.jpg",
            f"lfw-py/lfw_funneled/{pet}/{pet}_000{index % 3 + 1}.jpg",
            f"LSUN/{('bridge', 'tower')[label]}_train/{index}.webp",
            f"omniglot-py/images_background/Greek/character0{label + 1}/{index}.png",
            f"rendered-sst2/valid/{('negative', 'positive')[label]}/{index}.png",
        ):
            write_file(root / path, make_image(index))


def _write_classification_metadata(root):
    manifest_entries = []
    food_names = []
    for index in ROW_INDICES:
        label = index // 3
        pet = ("cat", "dog")[label]
        manifest_entries.append({"source": f"train/{pet}/{index}.JPG", "usage": "TRAIN", "annotation": [{"name": pet}]})
        food_names.append(f"{('apple_pie', 'pie')[label]}/{index}")
        contour_path = root / f"caltech101/Annotations/{('Faces_2', 'ant')[label]}/annotation_000{index}.mat"
        write_file(contour_path, {"obj_contour": np.full((2, index + 2), index / 2)})
    manifest_entries.append(manifest_entries[5] | {"usage": "eval"})
    write_file(root / "pets/pets.manifest", map(json.dumps, manifest_entries))
    write_file(root / "food-101/meta/train.txt", food_names)

    matched_pairs = [f"cat\t{number}\t1" for number in (1, 2, 3)]
    mismatched_pairs = [f"dog\t{number}\tcat\t1" for number in (1, 2, 3)]
    write_file(root / "lfw-py/lfw-names.txt", ["ant\t1", "cat\t3", "dog\t3"])
    write_file(root / "lfw-py/peopleDevTrain.txt", [2, "cat\t3", "dog\t3"])
    write_file(root / "lfw-py/pairsDevTrain.txt", [3, *matched_pairs, *mismatched_pairs])


def _write_celeba(root):
    lines = [6, " ".join(f"a{attribute}" for attribute in range(40))]
    for index in ROW_INDICES:
        write_file(root / f"celeba/img_align_celeba/{index}.jpg", make_image(index))
        values = " ".join(" 1" if attribute == index else "-1" for attribute in range(40))
        lines.append(f"{index}.jpg {values}")
    write_file(root / "celeba/list_attr_celeba.txt", lines)
    write_file(root / "celeba/list_eval_partition.txt", [f"{index}.jpg 0" for index in reversed(ROW_INDICES)])


def _write_flowers102(root):
    for index in ROW_INDICES:
        write_file(root / f"flowers-102/jpg/image_0000{index + 1}.jpg", make_image(index))
        write_file(root / f"flowers-102/segmim/segmim_0000{index + 1}.jpg", make_image(index))
    write_file(root / "flowers-102/setid.mat", {"trnid": np.arange(1, 7), "valid": [2], "tstid": [1]})
    write_file(root / "flowers-102/imagelabels.mat", {"labels": np.arange(97, 103)})


def _write_places365(root):
    for index in ROW_INDICES:
        write_file(root / f"places365/val_256/{index}.jpg", make_image(index))
    write_file(root / "places365/categories_places365.txt", ["/a/airfield 0", "/b/bar 1"])
    write_file(root / "places365/places365_val.txt", [f"{index}.jpg {index % 2}" for index in ROW_INDICES])


def _write_captioned_images(root):
    for index in ROW_INDICES:
        write_file(root / f"flickr/images/{index}.jpg", make_image(index))
        write_file(root / f"SBU/dataset/{index}_a.jpg", make_image(index))
    flickr_captions = [
        f'{index}.jpg#{caption_index}\t"Caption {index}.{caption_index}'
        for caption_index in (0, 1)
        for index in reversed(ROW_INDICES)
    ]
    write_file(root / "flickr/captions.token", flickr_captions)
    # The seventh entry has no image file.
    urls = [f"http://static.flickr.com/1/{index}_a.jpg" for index in range(7)]
    write_file(root / "SBU/dataset/SBU_captioned_photo_dataset_urls.txt", urls)
    write_file(root / "SBU/dataset/SBU_captioned_photo_dataset_captions.txt", [f"photo {index} " for index in range(7)])


def _write_coco(root):
    annotations = []
    for index in ROW_INDICES:
        write_file(root / f"coco/images/{index}.jpg", make_image(index))
        for category_id in range(1 + index % 2):
            annotation = {
                "image_id": index,
                "category_id": category_id,
                "bbox": [index, category_id, 2.5, 3],
                "num_keypoints": 1,
                "caption": f"c{index}",
                "segmentation": [[index, 1, 2, 3]] if category_id == 0 else {"counts": "52203"},
                "keypoints": [index, 1, 2],
            }
            annotations.append(annotation)
    images = [{"id": index, "file_name": f"{index}.jpg"} for index in ROW_INDICES]
    categories = [{"id": category_id, "name": f"c{category_id}"} for category_id in (0, 1)]
    write_file(root / "coco/instances.json", {"images": images, "annotations": annotations, "categories": categories})


def _write_voc(root):
    directory = root / "VOCdevkit/VOC2012"
    for index in ROW_INDICES:
        box_xml = f"<bndbox><xmin>{index}</xmin><ymin>0</ymin><xmax>9</xmax><ymax>4.5</ymax></bndbox>"
        name_xml = f"<part><name>head</name></part><name>{('cat', 'dog')[index % 2]}</name>"
        object_xml = f"<object>{name_xml}<truncated>1</truncated>{box_xml}</object>"
        object_count = 1 + index % 2
        write_file(directory / f"JPEGImages/{index}.jpg", make_image(index))
        write_file(directory / f"Annotations/{index}.xml", [f"<annotation>{object_xml * object_count}</annotation>"])
        write_file(directory / f"SegmentationClass/{index}.png", make_mask(index).convert("P"))
    write_file(directory / "ImageSets/Main/train.txt", ROW_INDICES)
    write_file(directory / "ImageSets/Main/val.txt", [1])
    write_file(directory / "ImageSets/Segmentation/train.txt", ROW_INDICES)


def _write_cityscapes(root):
    annotation_directory = root / "cityscapes/gtFine/train/ulm"
    for index in ROW_INDICES:
        write_file(root / f"cityscapes/leftImg8bit/train/ulm/{index}_leftImg8bit.png", make_image(index))
        write_file(annotation_directory / f"{index}_gtFine_labelIds.png", make_mask(index))
        write_file(annotation_directory / f"{index}_gtFine_instanceIds.png", make_mask(26000 + index, np.uint16))
        write_file(annotation_directory / f"{index}_gtFine_polygons.json", {"n": index, "a": []})


def _write_kitti(root):
    for index in ROW_INDICES:
        object_line = f"{('Van', 'Car')[index % 2]} 0.5 -1 {index} 1 2 3 4 5 6 7 8 9 10 11"
        object_count = 1 + index % 2
        write_file(root / f"Kitti/raw/training/image_2/00000{index}.png", make_image(index))
        write_file(root / f"Kitti/raw/training/label_2/00000{index}.txt", [object_line] * object_count)


def _write_sbd(root):
    for index in ROW_INDICES:
        boundaries = np.empty((20, 1), object)
        for label in range(20):
            boundaries[label, 0] = scipy.sparse.csc_matrix(np.eye(10, 12) if label == index else np.zeros((10, 12)))
        ground_truth = {"Boundaries": boundaries, "Segmentation": np.array(make_mask(index))}
        write_file(root / f"SBD/img/{index}.jpg", make_image(index))
        write_file(root / f"SBD/cls/{index}.mat", {"GTcls": ground_truth})
    write_file(root / "SBD/train.txt", ROW_INDICES)


def _write_wider_face(root):
    lines = []
    for index in ROW_INDICES:
        write_file(root / f"widerface/WIDER_train/images/0--Parade/{index}.jpg", make_image(index))
        face_count = index % 3
        # An image without faces has one line of zeros.
        face_lines = [f"{index} 1 2 3 0 0 0 1 2 0 "] * face_count if face_count else ["0 " * 10]
        lines += [f"0--Parade/{index}.jpg", face_count, *face_lines]
    write_file(root / "widerface/wider_face_split/wider_face_train_bbx_gt.txt", lines)


def _write_div2k(root):
    for index in ROW_INDICES:
        write_file(root / f"DIV2K/DIV2K_train_HR/{index}.png", make_image(index))
        write_file(root / f"DIV2K/DIV2K_train_LR_bicubic/X2/{index}x2.png", make_image(index))


def _write_audio(root):
    for index in ROW_INDICES:
        write_file(root / f"LJSpeech-1.1/wavs/LJ{index}.wav", encode_audio(index, 22050))
        for path in (
            f"LibriTTS/dev-clean/84/12/84_12_0_{index}.wav",
            f"SpeechCommands/speech_commands_v0.02/{('no', 'yes')[index // 3]}/ab_nohash_{index}.wav",
            f"genres/blues/blues.000{12 + index}.wav",
            f"ARCTIC/cmu_us_aew_arctic/wav/arctic_a000{index + 1}.wav",
            f"waves_yesno/{'_'.join(f'{index:08b}')}.wav",
        ):
            write_file(root / path, encode_audio(index))
    write_file(root / "genres/blues/blues.00000.wav", encode_audio(9))

    ljspeech_lines = [f'LJ{index}|"Line {index}|line {index}' for index in ROW_INDICES]
    write_file(root / "LJSpeech-1.1/metadata.csv", ljspeech_lines)
    libritts_lines = [f'84_12_0_{index}\t"Line {index}\tline {index}' for index in ROW_INDICES]
    write_file(root / "LibriTTS/dev-clean/84/12/84_12.trans.tsv", libritts_lines)
    arctic_lines = [f'( arctic_a000{index + 1} "Say "{index}"." )' for index in ROW_INDICES]
    write_file(root / "ARCTIC/cmu_us_aew_arctic/etc/txt.done.data", arctic_lines)

    commands_directory = root / "SpeechCommands/speech_commands_v0.02"
    write_file(commands_directory / "yes/cd_nohash_0.wav", encode_audio(9))
    write_file(commands_directory / "_background_noise_/hum.wav", encode_audio(9))
    write_file(commands_directory / "validation_list.txt", ["yes/cd_nohash_0.wav"])
    write_file(commands_directory / "testing_list.txt", [])


def _write_text_classification(root):
    text_column_counts = {
        "ag_news": 2,
        "amazon_review_polarity": 2,
        "dbpedia": 2,
        "yahoo_answers": 3,
        "sogou_news": 2,
        "yelp_review_polarity": 1,
    }
    for name, column_count in text_column_counts.items():
        for split in ("train", "test"):
            lines = [f'"{1 + index % 2}"' + f',"{split}, ""{index}"""' * column_count for index in ROW_INDICES]
            write_file(root / f"{name}_csv/{split}.csv", lines)
    for index in ROW_INDICES:
        write_file(root / f"aclImdb/train/{('pos', 'neg')[index // 3]}/{index}_9.txt", [f"review {index}", "<br />"])


def _write_language_modeling(root):
    lines = [" ", "", *(f"line é{index}" for index in ROW_INDICES)]
    for path in ("PennTreebank/ptb.valid.txt", "wikitext-2/wiki.train.tokens", "EnWik9/enwik9"):
        write_file(root / path, lines)


def _write_sequence_tagging(root):
    conll_lines = []
    udpos_lines = []
    for index in ROW_INDICES:
        word_count = 1 + index % 2
        conll_lines += [f"w{index}  NN B-NP"] * word_count + [""]
        udpos_lines += [f"w {index}\tX\tY\textra", "", ""]
    write_file(root / "CoNLL2000/train.txt", conll_lines[:-1])
    write_file(root / "en-ud-v2/en-ud-tag.v2.dev.txt", udpos_lines)


def _write_translation(root):
    iwslt2016_directory = root / "2016-01/texts/de/en/de-en"
    iwslt2017_directory = root / "2017-01-trnmted/texts/DeEnItNlRo/DeEnItNlRo/DeEnItNlRo-DeEnItNlRo"
    for language in ("en", "de"):
        lines = [f"{language} {index}" for index in ROW_INDICES]
        segments = "".join(f"<seg> {line} &amp; </seg>" for line in lines)
        write_file(root / f"Multi30k/training/train.{language}", [*lines, ""])
        write_file(
            iwslt2016_directory / f"IWSLT16.TED.tst2013.de-en.{language}.xml", [f"<m><s><doc>{segments}</doc></s></m>"]
        )
        write_file(iwslt2017_directory / f"train.tags.de-en.{language}", [" <url>x</url>", *lines])


def _write_squad_and_clue(root):
    questions = [
        {"question": f"q{index}", "answers": [{"text": "a", "answer_start": index}] * (index % 3)}
        for index in ROW_INDICES
    ]
    write_file(root / "SQuAD/train-v2.0.json", {"data": [{"paragraphs": [{"context": "c", "qas": questions}]}]})
    sentence_pairs = [{"sentence1": f"甲{index}", "sentence2": "乙", "label": str(index % 2)} for index in ROW_INDICES]
    write_file(root / "afqmc/train.json", map(json.dumps, sentence_pairs))


def _write_tfrecords(root):
    examples = [
        encode_example(ids=[-1, 300] * index, name=[f"é{index}".encode()], w=[index / 2]) for index in ROW_INDICES
    ]
    write_file(root / "examples/0.tfrecord", encode_tfrecord(examples[:3]))
    write_file(root / "examples/1.tfrecord", encode_tfrecord(examples[3:]))


def write_all(root):
    _write_mnist_and_cifar(root)
    _write_digits(root)
    _write_photo_tour(root)
    _write_classification_images(root)
    _write_classification_metadata(root)
    _write_celeba(root)
    _write_flowers102(root)
    _write_places365(root)
    _write_captioned_images(root)
    _write_coco(root)
    _write_voc(root)
    _write_cityscapes(root)
    _write_kitti(root)
    _write_sbd(root)
    _write_wider_face(root)
    _write_div2k(root)
    _write_audio(root)
    _write_text_classification(root)
    _write_language_modeling(root)
    _write_sequence_tagging(root)
    _write_translation(root)
    _write_squad_and_clue(root)
    _write_tfrecords(root)


def _make_opener(source_class, *relative_paths, **fixed_options):
    """Return a function that opens `source_class` on `relative_paths` below a root directory."""

    def open_source(root, **options):
        paths = [root / relative_path for relative_path in relative_paths]
        return source_class(*paths, **fixed_options, **options)

    return open_source


_make_coco_opener = partial(_make_opener, tmd.CocoDataset, "coco/images", "coco/instances.json")
_SOURCES_WITH_DEFAULT_OPTIONS = """
Mnist FashionMnist KMnist QMnist Cifar10 Cifar100 SVHN USPS Semeion Caltech256 CelebA Food101 LFW LSUN Omniglot SBU VOC
Cityscapes KITTI SB WIDERFace DIV2K LJSpeech SpeechCommands CMUArctic YesNo AGNews AmazonReview DBpedia YahooAnswers
SogouNews YelpReview WikiText EnWik9 CoNLL2000 IMDB Multi30k IWSLT2017 SQuAD
"""
OPENERS = {
    **{name: getattr(tmd, f"{name}Dataset") for name in _SOURCES_WITH_DEFAULT_OPTIONS.split()},
    "EMnist": partial(tmd.EMnistDataset, name="letters"),
    "PhotoTour": partial(tmd.PhotoTourDataset, name="liberty", usage="test"),
    "ImageFolder": _make_opener(tmd.ImageFolderDataset, "pets/train"),
    "Manifest": _make_opener(tmd.ManifestDataset, "pets/pets.manifest"),
    "Caltech101": partial(tmd.Caltech101Dataset, target_type="all"),
    "Flowers102": partial(tmd.Flowers102Dataset, task="Segmentation"),
    "LFW pairs": partial(tmd.LFWDataset, task="pairs"),
    "Places365": partial(tmd.Places365Dataset, usage="val"),
    "RenderedSST2": partial(tmd.RenderedSST2Dataset, usage="val"),
    "Flickr": _make_opener(tmd.FlickrDataset, "flickr/images", "flickr/captions.token"),
    "Coco": _make_coco_opener(extra_metadata=True),
    "Coco stuff": _make_coco_opener(task="Stuff"),
    "Coco keypoints": _make_coco_opener(task="Keypoint"),
    "Coco captions": _make_coco_opener(task="Captioning"),
    "VOC boxes": partial(tmd.VOCDataset, task="Detection"),
    "Cityscapes polygons": partial(tmd.CityscapesDataset, task="polygon"),
    "LibriTTS": partial(tmd.LibriTTSDataset, usage="all"),
    "GTZAN": partial(tmd.GTZANDataset, usage="test"),
    "PennTreebank": partial(tmd.PennTreebankDataset, usage="valid"),
    "UDPOS": partial(tmd.UDPOSDataset, usage="valid"),
    "IWSLT2016": partial(tmd.IWSLT2016Dataset, usage="valid"),
    "CLUE": _make_opener(tmd.CLUEDataset, "afqmc/train.json"),
    "TFRecord": _make_opener(tmd.TFRecordDataset, "examples/*.tfrecord"),
}
