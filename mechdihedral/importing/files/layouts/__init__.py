"""Other researchers' state dicts, rewritten under this project's names. Sizes come from the shapes."""
