"""The `torch-minddata` command."""
