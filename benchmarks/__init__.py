"""These scripts measure voicegate's accuracy and speed. docs/benchmarks.md gives their commands and results."""

import os

# The `voicegate` command does the same. Otherwise numpy's idle threads would spin, and be counted as CPU time.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
