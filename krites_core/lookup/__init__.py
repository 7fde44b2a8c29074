"""Every rule of serving, and the engine that drives them."""
