import json
import re

import pytest

from .helpers import ROOT, find_python_blocks, start_python, wait_for_output

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The examples of distributed.md need several processes. All but one of them run in tests/distributed.
SINGLE_PROCESS_PAGES = [page for page in PAGES if find_python_blocks(page) and page.name != "distributed.md"]

RANK_SCRIPT = """
import json, os, sys
from pathlib import Path
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader
import torch_minddata as tmd

example = sys.argv[1]
output_directory = Path(sys.argv[2])
rank, world_size, step_count = map(int, sys.argv[3:])
store = dist.FileStore(str(output_directory / f"store{world_size}"), world_size)
dist.init_process_group("gloo", store=store, rank=rank, world_size=world_size)
data = tmd.NumpySlicesDataset({"index": range(300), "label": [0, 1, 2] * 100})
checkpoint = output_directory / "checkpoint.pt"
indices = []
train_step = lambda batch: indices.extend(batch["index"].tolist())
exec(example)
(output_directory / f"{world_size}-{rank}.json").write_text(json.dumps(indices))
dist.barrier()
os._exit(0)  # the process group's threads can abort a normal exit
"""


@pytest.mark.parametrize("page", SINGLE_PROCESS_PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, data_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(data_dir)
    for recipe in re.findall(r"^```yaml\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        (tmp_path / "recipe.yaml").write_text(recipe, "utf-8")
    namespace = {}
    for heading, code in find_python_blocks(page):
        exec(compile(code, f"{page.name}: {heading}", "exec"), namespace)
    assert "tmd" in namespace


def test_world_size_example_yields_each_row_of_the_epoch_once(tmp_path):
    example = dict(find_python_blocks(ROOT / "docs" / "distributed.md"))["Changing the world size"]
    for world_size, step_count in [(2, 5), (1, 40)]:  # 200 rows in all
        processes = [
            start_python("-c", RANK_SCRIPT, example, tmp_path, rank, world_size, step_count)
            for rank in range(world_size)
        ]
        try:
            for process in processes:
                wait_for_output(process)
        finally:
            for process in processes:
                process.kill()
    indices = [index for path in tmp_path.glob("*.json") for index in json.loads(path.read_text())]
    assert sorted(indices) == [index for index in range(300) if index % 3]


def test_link_targets_exist():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
