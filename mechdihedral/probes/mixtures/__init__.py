"""Probes of a model that has learned several groups."""
