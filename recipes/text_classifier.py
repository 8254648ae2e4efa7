"""Train a bag-of-n-grams classifier on SST-2: python recipes/text_classifier.py data=data/SST-2"""

import torch
from torch import nn
from training import Batch, Task, main

import torch_minddata as tmd


class TextClassifier(Task):
    def __init__(self, recipe: tmd.Recipe) -> None:
        vocab_size = len(recipe.build("vocab"))
        width = recipe.config["width"]
        head = nn.Linear(width, len(recipe.datasets["train"].classes))
        self.model = nn.Sequential(nn.EmbeddingBag(vocab_size, width, padding_idx=0), nn.Dropout(0.2), head)

    def compute_loss(self, model: nn.Module, batch: Batch) -> torch.Tensor:
        return nn.functional.cross_entropy(model(batch["ids"]), batch["label"])

    def compute_metric_terms(self, batch: Batch) -> tuple[torch.Tensor, int]:
        predictions = self.model(batch["ids"]).argmax(1)
        return (predictions == batch["label"]).sum(), len(batch["label"])


if __name__ == "__main__":
    main(TextClassifier, "sst2.yaml")
