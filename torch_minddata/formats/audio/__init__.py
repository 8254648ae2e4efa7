"""Audio files and their transcripts."""
