"""`torch-minddata convert`."""

from ..core.schema import ENCODED_FIELD
from ..pipeline.facades import MapDataset
from ..vision.repack import Repack

_SIZE_DEPENDENT_COLUMNS = {"bbox", "keypoints", "segmentation", "target", "task", "lr_image"}


def repack_images(dataset: MapDataset, max_side: int, image_format: str) -> MapDataset:
    image_columns = [
        name
        for name, field in dataset.schema.items()
        if field == ENCODED_FIELD and name.startswith(("image", "data", "img"))
    ]
    if not image_columns:
        raise ValueError(f"--repack needs a column of encoded images named image, img or data, not {dataset.schema}")
    if dependent_columns := sorted(_SIZE_DEPENDENT_COLUMNS.intersection(dataset.schema)):
        raise ValueError(f"--repack would resize the images but not {dependent_columns[0]!r}, which must match them")
    for name in image_columns:
        dataset = dataset.map(Repack(max_side, image_format), name)
    return dataset
