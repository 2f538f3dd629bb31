"""Arrays in, arrays out: families, fitting and deletion."""
