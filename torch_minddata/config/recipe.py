"""`load_recipe`, which builds a dataset and a `DataLoader` for each split of a recipe."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from ..core.arguments import validate_integer
from ..pipeline.facades import StreamDataset, get_stream_controller
from ..samplers.base import DealtSampler
from ..samplers.shard import ShardSampler
from ..storage.paths import PathLike
from .calls import check_arguments, get_parameters
from .document import Document, KeyPath, describe_unknown_name
from .entries import PIPELINE_KEYS, EntryBuilder, is_call

_SPLIT_KEYS = (*PIPELINE_KEYS, "sampler", "loader", "training")
_DATASET_PARAMETER_NAMES = ("data", "dataset", "data_source")
_LOADER_ORDER_KEYS = {"shuffle", "sampler", "batch_sampler"}


class Recipe:
    """The result of `load_recipe`: `datasets` and `loaders` by split, and the whole `config` as plain values.

    Example:
        >>> source = {"_target_": "SST2Dataset", "dataset_dir": "data/SST-2"}
        >>> recipe = load_recipe({"splits": {"train": {"source": source}}}, ["splits.train.loader.batch_size=8"])
        >>> next(iter(recipe.loaders["train"]))["label"].shape
        torch.Size([8])
    """

    def __init__(self, document: Document, splits: Iterable[str] | None) -> None:
        self.config = document.content
        self._document = document
        self._builder = EntryBuilder(document)
        self._check_config()
        self.datasets: dict[str, Any] = {}
        self.loaders: dict[str, DataLoader[Any]] = {}
        split_entries = self.config["splits"]
        split_names = split_entries if splits is None else splits
        for name in split_names:
            if name not in split_entries:
                raise document.make_error(("splits",), describe_unknown_name("split", name, split_entries))
            self.datasets[name], self.loaders[name] = self._build_split(name, split_entries[name])

    def build(self, key: str, /, **arguments: Any) -> Any:
        """Build the top-level entry `key`, such as a model. `arguments` are added to those in the recipe."""
        if key not in self.config:
            raise self._document.make_error((), describe_unknown_name("entry", key, self.config))
        if arguments:
            return self._builder.call_target((key,), self.config[key], **arguments)
        return self._builder.build_entry((key,), self.config[key])

    def _check_config(self) -> None:
        if not isinstance(self.config.get("splits"), dict):
            similar_keys = [key for key in self.config if _is_similar_to_splits(key)]
            message = "a recipe needs a mapping `splits`, from each split's name to its `source` and `operations`"
            raise self._document.make_error(tuple(similar_keys[:1]), message)
        for key, entry in self.config.items():
            if key != "splits":
                self._builder.check_entry((key,), entry, supplied_names=None)
        for name, split in self.config["splits"].items():
            self._check_split(("splits", name), split)

    def _check_split(self, key_path: KeyPath, split: Any) -> None:
        self._builder.check_keys(key_path, split, _SPLIT_KEYS)
        self._builder.check_pipeline(key_path, split)
        if not isinstance(split.get("training", False), bool):
            raise self._document.make_error((*key_path, "training"), "expected true or false")
        loader_entry = split.get("loader") or {}
        self._check_sampler_or_loader((*key_path, "sampler"), split.get("sampler") or {}, ShardSampler)
        self._check_sampler_or_loader((*key_path, "loader"), loader_entry, DataLoader)
        for key in _LOADER_ORDER_KEYS.intersection(loader_entry):
            raise self._document.make_error((*key_path, "loader", key), "the order belongs under the split's `sampler`")

    def _check_sampler_or_loader(self, key_path: KeyPath, entry: Any, default_target: type) -> None:
        if not isinstance(entry, dict):
            raise self._document.make_error(key_path, f"expected a mapping of arguments, not {entry!r:.60}")
        target = self._builder.get_target(key_path, entry) if is_call(entry) else default_target
        check_arguments(self._document, key_path, target, entry, (*_DATASET_PARAMETER_NAMES, "lengths"))
        self._builder.check_children(key_path, entry)

    def _build_split(self, name: str, split: dict[str, Any]) -> tuple[Any, DataLoader[Any]]:
        key_path = ("splits", name)
        sampler_path = (*key_path, "sampler")
        loader_path = (*key_path, "loader")
        sampler_entry = split.get("sampler") or {}
        loader_entry = split.get("loader") or {}
        is_training = split.get("training", str(name).lower().startswith("train"))
        order_keywords = {"shuffle": is_training, "remainder": "wrap" if is_training else "keep"}

        datasets = self._builder.build_pipeline(key_path, split, order_keywords)
        dataset = datasets[-1]
        if isinstance(dataset, list):
            message = "its operations return a list; select one element with operator.getitem"
            raise self._document.make_error(key_path, message)

        with self._builder.locate_errors(loader_path):
            if isinstance(dataset, IterableDataset):
                if sampler_entry:
                    raise self._document.make_error(sampler_path, "a stream takes its order keywords in its `source`")
                fixed_arguments = _get_iterable_loader_arguments(dataset, loader_entry)
            else:
                sampler = self._build_sampler(sampler_path, sampler_entry, datasets, order_keywords)
                fixed_arguments = _get_map_style_loader_arguments(dataset, sampler, loader_entry)
        loader_entry = {key: value for key, value in loader_entry.items() if key not in fixed_arguments}
        loader_target = None if is_call(loader_entry) else DataLoader
        return dataset, self._builder.call_target(loader_path, loader_entry, loader_target, **fixed_arguments)

    def _build_sampler(
        self, key_path: KeyPath, entry: dict[str, Any], datasets: list[Any], order_keywords: dict[str, Any]
    ) -> Any:
        """Build the sampler for the last of `datasets`, which is a result of `EntryBuilder.build_pipeline`."""
        target = self._builder.get_target(key_path, entry) if is_call(entry) else ShardSampler
        parameters = get_parameters(target) or {}
        defaults = {name: value for name, value in order_keywords.items() if name in parameters}
        if entry.get("offset") is not None:  # it implies its own remainder
            defaults.pop("remainder", None)
        defaults |= {name: datasets[-1] for name in _DATASET_PARAMETER_NAMES if name in parameters}
        if "lengths" in parameters and "lengths" not in entry:
            # The lengths from before a map of the waveform are still a good sort key for its rows.
            dataset_with_lengths = next((step for step in reversed(datasets) if hasattr(step, "lengths")), None)
            if dataset_with_lengths is None:
                raise self._document.make_error(key_path, "the sampler needs `lengths`, and the dataset has none")
            defaults["lengths"] = dataset_with_lengths.lengths
        return self._builder.call_target(key_path, entry, target, **defaults)


def _is_similar_to_splits(key: Any) -> bool:
    return "split" in str(key).lower() or "'splits'" in describe_unknown_name("", key, ["splits"])


def _get_iterable_loader_arguments(dataset: IterableDataset[Any], loader_entry: dict[str, Any]) -> dict[str, Any]:
    """Return the loader arguments that replace those of `loader_entry`. A stream batches itself where possible."""
    if not isinstance(dataset, StreamDataset):
        return {"dataset": dataset}
    if get_stream_controller(dataset).plan.batching:
        if loader_entry.get("batch_size"):
            raise ValueError("the stream is already batched; remove batch_size")
        return {"dataset": dataset, "batch_size": None}
    batch_size = loader_entry.get("batch_size", 1)
    if batch_size and "collate_fn" not in loader_entry:
        batch_size = validate_integer("batch_size", batch_size, 1)
        batched_stream = dataset.batch(batch_size, loader_entry.get("drop_last", False))
        return {"dataset": batched_stream, "batch_size": None, "drop_last": False}
    return {"dataset": dataset}


def _get_map_style_loader_arguments(dataset: Any, sampler: Any, loader_entry: dict[str, Any]) -> dict[str, Any]:
    """Return the loader arguments that replace those of `loader_entry`."""
    is_batch_sampler = getattr(sampler, "sampler", None) is not None
    if is_batch_sampler:
        return {"dataset": dataset, "batch_sampler": sampler}
    batch_size = loader_entry.get("batch_size", 1)
    if isinstance(sampler, DealtSampler) and sampler._remainder == "keep" and batch_size:
        batch_size = validate_integer("batch_size", batch_size, 1)
        batch_sampler = sampler.batch(batch_size, loader_entry.get("drop_last", False))
        return {"dataset": dataset, "batch_sampler": batch_sampler, "batch_size": 1, "drop_last": False}
    return {"dataset": dataset, "sampler": sampler}


def load_recipe(
    path: PathLike | Mapping[str, Any], overrides: Sequence[str] = (), *, splits: Iterable[str] | None = None
) -> Recipe:
    """Build the datasets and loaders of a YAML file, or of an equivalent mapping. This runs the code that it names.

    Args:
        overrides: Assignments such as `"splits.train.loader.batch_size=32"`.
        splits: The splits to open; by default all. The whole recipe is checked before any split is opened.
    """
    return Recipe(Document.read(path, overrides), [splits] if isinstance(splits, str) else splits)
