"""The kiosk is a full-screen page at the door, which shows the code to say and the result."""
