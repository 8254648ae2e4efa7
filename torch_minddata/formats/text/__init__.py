"""Text files: lines, delimited records and lists."""
