"""Models fitted by other libraries. Each is read as a Design and fitted again, to full precision."""
