"""A file for each kind of plot. A line in `registry.py` puts it in the report and run folder."""
