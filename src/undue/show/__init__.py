"""Plots, the report and terminal text."""
