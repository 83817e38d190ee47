"""One arm's results, from realgain's runs, a flat table, a DataFrame or another tool's file."""

from realgain.verdict.readers.gathering import read_results
from realgain.verdict.readers.rows import Rows, Source, read_rows

__all__ = ["Rows", "Source", "read_results", "read_rows"]
