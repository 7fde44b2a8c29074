"""`KritesCache`: a cache for every model call."""
