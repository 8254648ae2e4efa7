"""Where the files of each corpus lie and what its columns mean."""
