"""The words of challenge mode: which codes may be drawn, and which digits are said, and when."""
