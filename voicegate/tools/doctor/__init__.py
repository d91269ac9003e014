"""What `voicegate doctor` checks."""
