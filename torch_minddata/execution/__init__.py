"""The readers and iterators behind the datasets."""
