"""Readers with random access: row indices in, a `RecordBatch` out."""
