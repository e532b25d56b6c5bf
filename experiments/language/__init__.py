"""A character-level language model, certified on any file of texts."""
