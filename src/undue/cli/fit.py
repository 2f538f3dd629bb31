"""`undue fit`."""


def fit() -> None:
    """Fit a regression and name the rows that sway it."""
