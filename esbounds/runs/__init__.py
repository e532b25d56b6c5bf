"""The run folder, its exports and its predictions. docs/formats.md describes the files."""
