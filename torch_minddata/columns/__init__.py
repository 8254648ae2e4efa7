"""`RecordBatch` and the column types."""
