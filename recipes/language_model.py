"""Train a next-word prediction model on a stream of text: python recipes/language_model.py 'data=data/*.txt'"""

import torch
from torch import nn
from training import Batch, Task, main

import torch_minddata as tmd


class NextWordPrediction(Task):
    """Each window holds the context words, followed by the target word. Id 0 is padding."""

    metric = "next-word accuracy"

    def __init__(self, recipe: tmd.Recipe) -> None:
        vocab_size = len(recipe.build("vocab"))
        width = recipe.config["width"]
        context_size = recipe.config["window"] - 1
        self.model = nn.Sequential(
            nn.Embedding(vocab_size, width),
            nn.Flatten(),
            nn.Linear(context_size * width, width),
            nn.GELU(),
            nn.Linear(width, vocab_size),
        )

    def transform_batch(self, batch: Batch) -> Batch:
        windows = batch["text"].flatten(0, 1)
        windows = windows[windows[:, -1] != 0]
        return {"context": windows[:, :-1], "next": windows[:, -1]}

    def compute_loss(self, model: nn.Module, batch: Batch) -> torch.Tensor:
        total_loss = nn.functional.cross_entropy(model(batch["context"]), batch["next"], reduction="sum")
        return total_loss / max(1, len(batch["next"]))

    def compute_metric_terms(self, batch: Batch) -> tuple[torch.Tensor, int]:
        predictions = self.model(batch["context"]).argmax(1)
        return (predictions == batch["next"]).sum(), len(batch["next"])


if __name__ == "__main__":
    main(NextWordPrediction, "text.yaml")
