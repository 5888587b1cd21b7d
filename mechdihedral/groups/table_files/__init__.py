"""Multiplication tables from files, as people and their programs write them."""
