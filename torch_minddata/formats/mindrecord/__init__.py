"""The MindRecord file format. docs/mindrecord.md describes the extensions of this package."""
