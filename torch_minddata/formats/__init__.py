"""Bytes to arrays. Nothing here knows of datasets."""
