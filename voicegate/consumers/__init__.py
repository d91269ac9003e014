"""This package holds the programs that act on a gate's events. They reach it through `voicegate.client` alone."""
