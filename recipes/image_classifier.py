"""Train a torchvision classifier: python recipes/image_classifier.py data=data/stl10_binary"""

import torch
from torch import nn
from training import Batch, Task, main

import torch_minddata as tmd


class ImageClassifier(Task):
    def __init__(self, recipe: tmd.Recipe) -> None:
        self.model = recipe.build("model", num_classes=len(recipe.datasets["train"].classes))
        self.normalize = recipe.build("normalize")

    def transform_batch(self, batch: Batch) -> Batch:
        return {**batch, "image": self.normalize(batch["image"])}

    def compute_loss(self, model: nn.Module, batch: Batch) -> torch.Tensor:
        return nn.functional.cross_entropy(model(batch["image"]), batch["label"])

    def compute_metric_terms(self, batch: Batch) -> tuple[torch.Tensor, int]:
        predictions = self.model(batch["image"]).argmax(1)
        return (predictions == batch["label"]).sum(), len(batch["label"])


if __name__ == "__main__":
    main(ImageClassifier, "stl10.yaml")
