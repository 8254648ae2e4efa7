import re
import shutil

import pytest
import torch
from click.testing import CliRunner
from torch.utils.data import DataLoader

from torch_minddata.cli.main import main
from torch_minddata.cli.tasks import TASKS

from ..helpers import start_python, wait_for_output


def run_in_subprocess(*arguments, succeeds=True):
    process = start_python("-c", "from torch_minddata.cli.main import main; main()", *arguments)
    return wait_for_output(process, succeeds)


def test_demo_loads_every_source_and_trains_on_two_ranks():
    output = run_in_subprocess("demo")
    assert re.findall(r"(\w+) +[\d,]+ rows +[\d,]+ rows/s", output) == list(TASKS)
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+); .* each of 1,024 rows once", output)]
    assert len(losses) == 4
    assert losses[-1] < losses[0] / 2


def test_demo_trains_on_given_files(data_dir):
    output = run_in_subprocess("demo", "textfiledataset", data_dir / "text" / "*.txt")
    assert output.count("each of 100 rows once") == 4


@pytest.mark.parametrize("name", TASKS)
def test_loss_decreases_on_each_generated_corpus(name, tmp_path):
    torch.manual_seed(0)
    task = TASKS[name]
    dataset = task.open_dataset(str(task.write_corpus(tmp_path, 64)))
    if hasattr(dataset, "indexed"):
        dataset = dataset.indexed()
    dataset, model = task.prepare_training(dataset)
    inputs, targets = next(iter(DataLoader(dataset.tuples("input", "target"), 64)))
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    losses = []
    for _ in range(30):
        losses.append(torch.nn.functional.cross_entropy(model(inputs).flatten(0, -2), targets.flatten()))
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 2


def test_demo_errors_have_an_exit_code_and_no_traceback(data_dir, tmp_path):
    root = shutil.copytree(data_dir / "SUN397", tmp_path / "SUN397")
    (root / "a/abbey/sun_bad.jpg").write_text("oops")
    for arguments, exit_code, message in [
        (["mnist", "x"], 2, "not one of STL10"),
        (["sst2"], 2, "give the PATH"),
        (["sst2", str(tmp_path)], 1, "Expected layout"),
        (["SUN397", str(root)], 1, "sun_bad.jpg"),
    ]:
        result = CliRunner().invoke(main, ["demo", *arguments], catch_exceptions=False)
        assert result.exit_code == exit_code
        assert message in result.output
