"""What a file may hold. docs/curating.md states the same numbers."""

MEGABYTE = 1_000_000
MAX_FILE_BYTES = 500 * MEGABYTE
MAX_DOCUMENT_BYTES = 100 * MEGABYTE
"""For JSON and YAML, which are held in memory whole."""
MAX_MARKDOWN_BYTES = 10 * MEGABYTE
MAX_UNZIPPED_BYTES = 250 * MEGABYTE
MAX_LINE_CHARS = 10_000_000
MAX_TEXT_CHARS = 250_000_000
"""In the columns that are used. Aliases and shared strings make this more than a file's size."""
MAX_LINES = 5_000_000
"""Of a text file, or rows of a Parquet one."""
MAX_VALUES = 5_000_000
MAX_DEPTH = 32
