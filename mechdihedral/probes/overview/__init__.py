"""Probes that gather the others."""
