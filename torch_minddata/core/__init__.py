"""The lowest layer: shapes, schemas, threads, errors and argument validation."""
