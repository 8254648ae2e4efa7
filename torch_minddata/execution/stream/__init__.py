"""Streams: their plan, order, iteration and state."""
