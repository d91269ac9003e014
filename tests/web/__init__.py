"""These tests cover the kiosk and the console."""
