"""Pretrained models: fetching them, and opening them."""
