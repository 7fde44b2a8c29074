"""What a file may hold. docs/curating.md states the same numbers."""

MEGABYTE = 1_000_000
MAX_FILE_BYTES = 500 * MEGABYTE
MAX_DOCUMENT_BYTES = 100 * MEGABYTE
"""For JSON and YAML, which are held in memory whole."""
MAX_PAGE_BYTES = 10 * MEGABYTE
"""For Markdown and HTML."""
MAX_UNZIPPED_BYTES = 250 * MEGABYTE
MAX_FILES = 10_000
MAX_FOLDERS = 16
"""One inside another, in a folder or a zip."""
MAX_LINE_CHARS = 10_000_000
MAX_TEXT_CHARS = 250_000_000
"""In the columns that are used. Aliases and shared strings make this more than a file's size."""
MAX_LINES = 5_000_000
"""Of a text file, or rows of a Parquet one."""
MAX_VALUES = 5_000_000
MAX_DEPTH = 32
