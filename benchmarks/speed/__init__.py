"""Krites beside its peers. docs/figures.md has the method and the figures."""
