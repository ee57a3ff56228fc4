"""A model as text, a formula, C or ONNX: `graph` traces it once, and each writer reads that."""
