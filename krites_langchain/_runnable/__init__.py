"""`KritesRunnable`: a cache in front of a whole chain, model or graph."""
