"""Who may come in, and when: names, permits and the lockout."""
