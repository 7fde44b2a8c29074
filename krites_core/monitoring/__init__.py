"""Counters, prices, logs and events: what a running cache says about itself."""
