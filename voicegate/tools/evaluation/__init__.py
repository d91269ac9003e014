"""Measuring and tuning on folders of recordings."""
