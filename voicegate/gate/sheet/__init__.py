"""This package sets many people's access from a membership sheet in CSV, and writes such a sheet.

`table` finds the rows in a file, `cells` reads and writes one person's cells, and `plan` works out and stores
the changes.
"""
