"""Follow-up analyses, each a function of a diagnosed model."""
