"""The scripts that fit what ships with voicegate. The gate never imports them. docs/fitting.md lists them."""
