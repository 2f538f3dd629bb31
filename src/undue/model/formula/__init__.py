"""R-style formulas, in three steps.

`terms` reads the text, `layout` learns what depends on the whole table (levels, knots, means), and `matrix`
applies that layout to one stretch of rows, so a table need never be in memory at once.
"""
