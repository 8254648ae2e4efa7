"""Functions on arrays, independent of datasets."""
