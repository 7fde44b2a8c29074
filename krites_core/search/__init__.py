"""Embedders and indexes."""
