"""From a formula, arrays or a foreign fit to diagnostics."""
