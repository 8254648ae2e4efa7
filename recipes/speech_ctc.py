"""Train a small CTC model to transcribe TED-LIUM: python recipes/speech_ctc.py data=data/TEDLIUM_release-3"""

import torch
from torch import nn
from torchaudio.functional import edit_distance
from training import Batch, Task, main

import torch_minddata as tmd


class CTCModel(nn.Module):
    def __init__(self, mel_count: int, width: int, vocab_size: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv1d(in_channels, width, 5, stride, padding=2)
            for in_channels, stride in ((mel_count, 2), (width, 1), (width, 1))
        )
        self.norm = nn.LayerNorm(mel_count)
        self.head = nn.Linear(width, vocab_size)

    def forward(self, mel: torch.Tensor, frame_counts: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return log-probabilities of shape `(batch, time, vocab_size)`, and each row's number of output frames."""
        log_mel = mel[:, 0].add(1e-6).log()
        hidden = self.norm(log_mel.mT).mT
        for convolution in self.convolutions:
            # Without the mask, a row's result would depend on the padded length of its batch.
            mask = torch.arange(hidden.shape[-1], device=mel.device) < frame_counts[:, None, None]
            hidden = convolution(hidden * mask).relu()
            frame_counts = (frame_counts - 1) // convolution.stride[0] + 1
        return self.head(hidden.mT).log_softmax(-1), frame_counts


class SpeechRecognition(Task):
    """Id 0 is the CTC blank."""

    metric = "character error rate"

    def __init__(self, recipe: tmd.Recipe) -> None:
        self.model = CTCModel(recipe.config["mels"], recipe.config["width"], len(recipe.build("letters")))

    def compute_loss(self, model: nn.Module, batch: Batch) -> torch.Tensor:
        log_probs, frame_counts = model(batch["mel"], batch["mel_length"])
        return nn.functional.ctc_loss(
            log_probs.transpose(0, 1), batch["letters"], frame_counts, batch["letters_length"], zero_infinity=True
        )

    def compute_metric_terms(self, batch: Batch) -> tuple[int, torch.Tensor]:
        log_probs, frame_counts = self.model(batch["mel"], batch["mel_length"])
        error_count = 0
        for frame_ids, frame_count, target, target_length in zip(
            log_probs.argmax(-1), frame_counts, batch["letters"], batch["letters_length"], strict=True
        ):
            collapsed_ids = frame_ids[:frame_count].unique_consecutive()
            prediction = collapsed_ids[collapsed_ids != 0]
            error_count += edit_distance(prediction.tolist(), target[:target_length].tolist())
        return error_count, batch["letters_length"].sum()


if __name__ == "__main__":
    main(SpeechRecognition, "tedlium.yaml")
