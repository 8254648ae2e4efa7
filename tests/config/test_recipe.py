import codecs
import re

import pytest
import torch
from omegaconf import OmegaConf

import torch_minddata as tmd
from torch_minddata.pipeline.facades import get_reader

from ..helpers import collect_numbers, write_numbered_files

RECIPE = """\
data: corpora/stl10_binary
size: 4
splits:
  train:
    source: {_target_: STL10Dataset, dataset_dir: "${data}"}
    operations:
      - _target_: map
        input_columns: image
        operations:
          - _target_: tmd.vision.RandomCrop
            size: 90
          - {_target_: torchvision.transforms.v2.Grayscale}
      - {_target_: tuples, _args_: [image, label]}
    loader:
      batch_size: ${size}
  test:
    source: {_target_: torch_minddata.STL10Dataset, dataset_dir: "${data}", usage: test}
    loader: ${splits.train.loader}
"""


@pytest.fixture
def recipe_path(data_dir, tmp_path):
    (tmp_path / "corpora").symlink_to(data_dir)
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    return tmp_path / "recipe.yaml"


def test_paths_are_relative_to_the_recipe_and_overrides_apply_to_interpolations(recipe_path):
    recipe_path.write_bytes(codecs.BOM_UTF8 + RECIPE.replace("\n", "\r\n").encode())
    recipe = tmd.load_recipe(recipe_path, ["size=5", "splits.train.operations.0.operations.0.size=80", "+extra=[1]"])
    images, labels = next(iter(recipe.loaders["train"]))
    assert images.shape == (5, 1, 80, 80)
    assert labels.shape == (5,)
    assert recipe.config["extra"] == [1]
    assert [len(batch["label"]) for batch in recipe.loaders["test"]] == [5, 5]


def test_path_in_an_override_may_be_relative_to_the_working_directory(recipe_path, data_dir, monkeypatch):
    monkeypatch.chdir(data_dir)
    recipe = tmd.load_recipe(recipe_path, ["data=stl10_binary"])
    assert recipe.datasets["test"].files[0] == str(data_dir / "stl10_binary/test_X.bin")


@pytest.mark.parametrize("indexed", [False, True])
def test_training_is_shuffled_and_evaluation_reads_each_row_once(indexed, tmp_path, monkeypatch):
    split = {
        "source": {"_target_": "TextFileDataset", "dataset_files": write_numbered_files(tmp_path, [25])},
        "operations": [{"_target_": "indexed"}] if indexed else [],
        "loader": {"batch_size": 4},
    }
    shards = {"train": [], "valid": []}
    monkeypatch.setenv("WORLD_SIZE", "3")
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        recipe = tmd.load_recipe({"splits": {"train": split, "valid": split}})
        for split_name, loader in recipe.loaders.items():
            assert len(list(loader)) == 3
            shards[split_name].append(collect_numbers(loader))
    assert sorted(index for shard in shards["valid"] for index in shard) == list(range(25))
    assert all(shard == sorted(shard) for shard in shards["valid"])
    assert shards["train"][0] != sorted(shards["train"][0])
    assert {index for shard in shards["train"] for index in shard} == set(range(25))


def test_recipe_can_be_a_node_of_a_hydra_config(data_dir):
    source = {"_target_": "SST2Dataset", "dataset_dir": "${paths.data}"}
    sampler = {"_target_": "PKSampler", "num_val": 3}
    config = OmegaConf.create(
        {"paths": {"data": str(data_dir)}, "data": {"splits": {"train": {"source": source, "sampler": sampler}}}}
    )
    OmegaConf.set_struct(config, True)
    OmegaConf.set_readonly(config, True)
    (batch,) = tmd.load_recipe(config.data, ["splits.train.loader.batch_size=9"]).loaders["train"]
    assert sorted(batch["label"].tolist()) == [0, 0, 0, 1, 1, 1]
    assert "loader" not in config.data.splits.train


def test_top_level_entries_are_built_once_and_on_demand(data_dir):
    pipeline = {"source": {"_target_": "SST2Dataset", "dataset_dir": str(data_dir)}}
    lookup = {"_target_": "text.Lookup", "vocab": "${vocab}", "data_type": {"_target_": "torch.int64"}}
    split = {**pipeline, "operations": [{"_target_": "map", "operations": lookup}]}
    model = {"_target_": "torch.nn.Linear", "out_features": 2}
    vocab = {"_target_": "text.Vocab.from_dataset", "dataset": pipeline}
    recipe = tmd.load_recipe({"vocab": vocab, "model": model, "splits": {"train": split, "dev": split}})
    assert all(get_reader(dataset).steps[0].vocab is recipe.build("vocab") for dataset in recipe.datasets.values())
    assert recipe.datasets["dev"].schema["sentence"].dtype is torch.int64
    assert recipe.build("model", in_features=3).weight.shape == (2, 3)


@pytest.mark.parametrize(
    "valid_text, invalid_text, message",
    [
        ("splits:", "split:", "splits"),
        (
            "    operations:\n      -",
            "    operation:\n      -",
            "line 6: splits.train.operation: .*did you mean 'operations'",
        ),
        ("{_target_: STL10Dataset", "{_target_: stl10dataset", "line 5: .*did you mean 'STL10Dataset'"),
        ("usage: test", "usge: test", "line 17: splits.test.source.usge: .*did you mean 'usage'"),
        ("usage: test", "shuffle: true", "line 17: .*belong under the split's `sampler`"),
        ("_target_: map", "_target_: mapp", "line 7: .*did you mean 'map'"),
        ("_target_: map", "target: map", "line 7: .*did you mean '_target_'"),
        ("input_columns", "input_column", "line 8: .*did you mean 'input_columns'"),
        ("tmd.vision.RandomCrop", "RandomCrop", "line 10: .*did you mean 'vision.RandomCrop'"),
        ("size: 90", "padding: 1", "line 10: .*RandomCrop needs the argument 'size'"),
        ("v2.Grayscale", "v2.Greyscale", "line 12: .*did you mean 'Grayscale'"),
        ("torchvision.", "torchvison.", "line 12: .*did you mean 'torchvision'"),
        ("batch_size", "batchsize", "line 15: .*did you mean 'batch_size'"),
        ("${size}", "${sise}", "line 15: .*sise"),
        ("size: 4", "size: [4", "line 3: not valid YAML"),
        ("size: 4", "size: 4\nsize: 5", "duplicate key"),
    ],
)
def test_typo_is_reported_with_its_line_before_any_data_is_read(valid_text, invalid_text, message, tmp_path):
    path = tmp_path / "recipe.yaml"
    path.write_text(RECIPE.replace(valid_text, invalid_text, 1))
    with pytest.raises(tmd.RecipeError, match=f"{re.escape(str(path))}.*{message}"):
        tmd.load_recipe(path)


@pytest.mark.parametrize(
    "override, message",
    [
        ("sise=5", "did you mean 'size'"),
        ("splits.trian.loader.batch_size=5", "did you mean 'train'"),
        ("splits.train.loader.workers=2", "an override: .*did you mean 'num_workers'"),
        ("splits.test.source.usage=tset", "splits.test.source: usage must be one of"),
        ("size", "key=value"),
        ("size=[1", r"^the override 'size=\[1': not valid YAML"),
        ("size=${open", r"^the override 'size=\$\{open': "),
        ("size=${absent}", "^an override: size: .*'absent'"),
        ("splits.train.loader={workers: 2}", "^an override: splits.train.loader.workers: "),
        ("splits.train.operations[1]._target_=tupels", "^an override: .*did you mean 'tuples'"),
        ("splits.train.source._target_=STL10Dataset.", r"single periods, not 'STL10Dataset\.'"),
        ("splits.test.loader={batch_size: '2'}", "batch_size must be an integer, not '2'"),
    ],
)
def test_typo_in_an_override_is_reported(override, message, recipe_path):
    with pytest.raises(tmd.RecipeError, match=message):
        tmd.load_recipe(recipe_path, [override])


def test_invalid_batch_size_of_a_stream_is_named_in_the_error(tmp_path):
    source = {"_target_": "TextFileDataset", "dataset_files": str(write_numbered_files(tmp_path, [4])[0])}
    with pytest.raises(tmd.RecipeError, match=r"splits\.train\.loader: batch_size must be an integer, not '2'"):
        tmd.load_recipe({"splits": {"train": {"source": source, "loader": {"batch_size": "2"}}}})
