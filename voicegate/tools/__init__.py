"""What the owner runs now and then: `doctor`, the installer, `evaluate` and `tune`, and the demo."""
