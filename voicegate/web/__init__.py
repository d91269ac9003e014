"""What the kiosk and the console share: the server, its guard, and live streams."""
