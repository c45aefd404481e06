"""Read what comes as text: CSV and JSON files, and lists and times within a column."""
