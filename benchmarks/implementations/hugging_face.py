import datasets

from . import create_loader

datasets.disable_progress_bars()


def _load_file(file_format, path, num_workers, shuffle, **options):
    cache_directory = path.parent / "arrow"
    dataset = datasets.load_dataset(
        file_format, data_files=str(path), split="train", cache_dir=cache_directory, **options
    )
    return create_loader(dataset, num_workers, batch_size=256, shuffle=shuffle)


def load_sst2(directory, num_workers):
    return _load_file("csv", directory / "SST-2" / "train.tsv", num_workers, True, delimiter="\t", quoting=3)


def load_lines(directory, num_workers, shuffle):
    return _load_file("text", directory / "lines.txt", num_workers, shuffle)


def load_csv(directory, num_workers):
    return _load_file("csv", directory / "news.csv", num_workers, True)


def load_ag_news(directory, num_workers):
    return _load_file(
        "csv", directory / "ag_news_csv" / "train.csv", num_workers, True, column_names=["index", "title", "text"]
    )
