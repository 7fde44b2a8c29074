"""Translation that more than one of the public pieces needs."""
