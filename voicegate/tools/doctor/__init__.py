"""This package holds the checks of `voicegate doctor`. `examine` runs them, and `findings` says how to write one."""
