"""Recipe configs: from YAML to datasets and loaders."""
