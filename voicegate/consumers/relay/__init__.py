"""A relay on a GPIO pin."""
