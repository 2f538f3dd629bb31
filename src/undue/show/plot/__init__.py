"""The plots, which `undue.plot` gathers."""
