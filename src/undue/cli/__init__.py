"""Arguments in, files and a verdict out."""
