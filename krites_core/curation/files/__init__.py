"""Tables in the files that people keep them in: CSV, Excel, JSON, YAML, pages and Parquet."""
