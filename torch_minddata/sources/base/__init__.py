"""Base classes and column readers that the sources share."""
