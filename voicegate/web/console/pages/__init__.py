"""The pages. They parse and show; the library does the rest."""
