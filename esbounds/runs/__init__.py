"""The run folder. docs/formats.md describes it."""
