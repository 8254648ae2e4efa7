"""`ExampleBatch` against protobuf. `test_binary_kernels.py` fuzzes again with bounds checks."""

import os
import random
import struct

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from torch_minddata.core.errors import RowError
from torch_minddata.formats.examples import ExampleBatch

from .test_spans import to_spans

CASE_COUNT = int(os.environ.get("FUZZ_CASES", 300))
LIST_TYPES = {"bytes": "bytes_list", "float": "float_list", "int": "int64_list"}  # by feature name
VARINT, FIXED64, DELIMITED, START_GROUP, END_GROUP, FIXED32 = range(6)


@pytest.fixture(scope="module")
def message_classes():
    """`Example` with its map as a list of entries, and `Feature` without the `oneof`, which hides a second list."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    feature = file.message_type.add(name="Feature")
    value_types = [field.TYPE_BYTES, field.TYPE_FLOAT, field.TYPE_INT64]
    for number, (list_type, value_type) in enumerate(zip(LIST_TYPES.values(), value_types, strict=True), 1):
        value_list = file.message_type.add(name=list_type.title())
        value_list.field.add(name="value", number=1, type=value_type, label=field.LABEL_REPEATED)
        feature.field.add(name=list_type, number=number, type_name=value_list.name)
    entry = file.message_type.add(name="Entry")
    entry.field.add(name="key", number=1, type=field.TYPE_BYTES)
    entry.field.add(name="value", number=2, type=field.TYPE_BYTES)
    features = file.message_type.add(name="Features")
    features.field.add(name="feature", number=1, type_name="Entry", label=field.LABEL_REPEATED)
    file.message_type.add(name="Example").field.add(name="features", number=1, type_name="Features")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in ("Example", "Feature")]


def encode_varint(value):
    value %= 1 << 64
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + encode_varint(value >> 7)


def encode_field(number, wire_type, value):
    tag = encode_varint(number << 3 | wire_type)
    if wire_type == START_GROUP:
        return tag + value + encode_varint(number << 3 | END_GROUP)
    return tag + (encode_varint(len(value)) if wire_type == DELIMITED else b"") + value


def generate_message(rng, fields):
    """Return `fields` in a random order, among unknown fields."""
    unknown_fields = [
        encode_field(4, VARINT, encode_varint(rng.getrandbits(64))),
        encode_field(1, FIXED64, rng.randbytes(8)),
        encode_field(2000, FIXED32, rng.randbytes(4)),
        encode_field(5, DELIMITED, rng.randbytes(3)),
        encode_field(6, START_GROUP, encode_field(1, DELIMITED, b"x")),
    ]
    fields = [*fields, *rng.sample(unknown_fields, rng.choice([0, 0, 1, 2]))]
    return b"".join(rng.sample(fields, len(fields)))


def generate_value_field(rng, name):
    if name == "bytes":
        return encode_field(1, DELIMITED, rng.randbytes(rng.choice([0, 3, 130])))
    if name == "float":
        wire_type, values = FIXED32, [struct.pack("<f", rng.gauss()) for _ in range(5)]
    else:
        wire_type, values = VARINT, [encode_varint(rng.getrandbits(rng.randint(1, 64))) for _ in range(5)]
    if rng.random() < 0.5:
        return encode_field(1, wire_type, values[0])
    return encode_field(1, DELIMITED, b"".join(values[: rng.randrange(6)]))


def generate_entry(rng):
    number, name = rng.choice(list(enumerate(LIST_TYPES, 1)))
    lists = []
    for _ in range(rng.choice([0, 1, 1, 2])):
        values = [generate_value_field(rng, name) for _ in range(rng.randrange(4))]
        lists.append(encode_field(number, DELIMITED, generate_message(rng, values)))
    fields = [encode_field(1, DELIMITED, name.encode()), encode_field(2, DELIMITED, generate_message(rng, lists))]
    return encode_field(1, DELIMITED, generate_message(rng, fields))


def generate_example(rng):
    maps = [[generate_entry(rng) for _ in range(rng.randrange(4))] for _ in range(rng.choice([0, 1, 1, 2]))]
    return generate_message(rng, [encode_field(1, DELIMITED, generate_message(rng, entries)) for entries in maps])


def parse_with_protobuf(message_classes, payload, name):
    """Return the values of the feature `name`, or None if it is invalid."""
    example_class, feature_class = message_classes
    try:
        features = {entry.key: entry.value for entry in example_class.FromString(payload).features.feature}
        feature = feature_class.FromString(features.get(name.encode(), b""))
    except DecodeError:
        return None
    if any(field.name != LIST_TYPES[name] for field, _ in feature.ListFields()):
        return None
    return list(getattr(feature, LIST_TYPES[name]).value)


def parse_with_kernels(payloads, name):
    examples = ExampleBatch(to_spans(*payloads))
    if name == "bytes":
        return examples.parse_bytes_lists(name)
    values, value_counts = examples.parse_number_lists(name, LIST_TYPES[name])
    return [row.tolist() for row in np.split(values, value_counts.cumsum()[:-1])]


@pytest.mark.parametrize("name", LIST_TYPES)
def test_valid_examples_match_protobuf(message_classes, name):
    rng = random.Random(name)
    payloads = [generate_example(rng) for _ in range(CASE_COUNT)]
    expected = [parse_with_protobuf(message_classes, payload, name) for payload in payloads]
    assert parse_with_kernels(payloads, name) == expected


@pytest.mark.parametrize("name", LIST_TYPES)
def test_corrupt_examples_match_protobuf(message_classes, name):
    rng = random.Random(name)
    for _ in range(CASE_COUNT):
        payload = bytearray(encode_field(1, DELIMITED, generate_entry(rng)) + generate_example(rng))
        payload[rng.randrange(len(payload))] = rng.choice([0, 0x7F, 0x80, 0xFF, rng.randrange(256)])
        payload = bytes(payload[: rng.randrange(len(payload))] if rng.random() < 0.1 else payload)
        expected = parse_with_protobuf(message_classes, payload, name)
        try:
            _, actual = parse_with_kernels([b"", payload], name)
        except RowError as error:
            assert error.position == 1
            actual = None
        assert repr(actual) == repr(expected), payload  # `repr` makes NaNs equal


def test_a_record_can_have_many_features():
    int64_list = encode_field(2, DELIMITED, encode_field(3, DELIMITED, encode_field(1, VARINT, b"\7")))
    names = [f"feature{index}" for index in range(100)]
    entries = [encode_field(1, DELIMITED, encode_field(1, DELIMITED, name.encode()) + int64_list) for name in names]
    examples = ExampleBatch(to_spans(encode_field(1, DELIMITED, b"".join(entries))))
    assert list(examples.inspect_features(0)) == [(name, "int64_list", 1) for name in names]
