"""Listing, opening, reading and writing files. No other layer touches the file system."""
