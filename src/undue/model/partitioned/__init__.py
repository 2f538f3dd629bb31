"""One model over a table too large for memory. Each pass reads every partition and returns small sums."""
