"""Screening of surveillance reports."""
