"""Multiplication tables from files, as people and their programs write them."""

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".npy", ".json", ".xlsx", ".md", ".tex")
