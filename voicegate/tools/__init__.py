"""This package holds what the owner runs now and then: `doctor`, the installer, `evaluate`, `tune` and the demo."""
