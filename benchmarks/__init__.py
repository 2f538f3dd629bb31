"""undue beside its peers. Run `python -m benchmarks [topic ...]`."""
