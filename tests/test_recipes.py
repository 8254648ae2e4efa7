import re
import runpy
import sys

import pytest
import torch

from .helpers import ROOT, are_equal, run_torchrun

RECIPES = ROOT / "recipes"
# A smaller network and corpus than in the configs, to keep the tests fast.
IMAGE_OVERRIDES = [
    "model._target_=tests.test_recipes.create_small_network",
    "generated.rows=128",
    "batch_size=8",
    "optimizer.lr=0.01",
]
SUN397_OVERRIDES = [*IMAGE_OVERRIDES, "crop=32", "resize=36"]
# Each config's script, overrides, and the expected range of its final score in percent, which is far from chance level.
RUNS = {
    "stl10": ("image_classifier", IMAGE_OVERRIDES, 70, 100),
    "sun397": ("image_classifier", SUN397_OVERRIDES, 70, 100),
    "sun397_packed": ("image_classifier", SUN397_OVERRIDES, 70, 100),
    "sst2": ("text_classifier", [], 90, 100),
    "text": ("language_model", ["generated.rows=2000"], 15, 100),
    "tedlium": ("speech_ctc", ["generated.rows=96", "frames_a_batch=120000", "epochs=20", "width=48"], 0, 20),
}


def create_small_network(num_classes):
    nn = torch.nn
    layers = nn.Conv2d(3, 16, 4, 4), nn.BatchNorm2d(16), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Dropout(0.1), nn.Linear(16, num_classes))


def test_every_config_has_a_training_run():
    assert sorted(path.stem for path in (RECIPES / "configs").iterdir()) == sorted(RUNS)


@pytest.mark.parametrize("name", RUNS)
def test_each_recipe_learns_its_generated_corpus(name, tmp_path, monkeypatch, capsys):
    script, overrides, min_score, max_score = RUNS[name]
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(RECIPES)
    monkeypatch.setattr(sys, "argv", [script, "--config", str(RECIPES / "configs" / f"{name}.yaml"), *overrides])
    runpy.run_path(str(RECIPES / f"{script}.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert "generated corpus" in output
    final_score = float(re.findall(r"([\d.]+)%;", output)[-1])
    assert min_score <= final_score <= max_score, output
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == [f"{name}-generated.pt"]


def test_resume_on_two_ranks_matches_an_uninterrupted_run(data_dir, tmp_path):
    def run_training(checkpoint_name, *options):
        overrides = [IMAGE_OVERRIDES[0], f"data={data_dir}", "batch_size=4", "epochs=3"]
        return run_torchrun(
            2, RECIPES / "image_classifier.py", *overrides, "--checkpoint", tmp_path / checkpoint_name, *options
        )

    run_training("uninterrupted")
    assert "Stopped after step 7" in run_training("resumed", "--stop-at", 7)
    output = run_training("resumed")
    assert "after step 7" in output
    assert "epoch 0" not in output
    uninterrupted = torch.load(tmp_path / "uninterrupted")
    resumed = torch.load(tmp_path / "resumed")
    assert are_equal(resumed["model"], uninterrupted["model"])
    assert resumed["step"] == uninterrupted["step"] == 15
