"""The public facades: `MapDataset`, `StreamDataset` and `Transform`. They delegate to `execution`."""
