"""What runs leave: the run folder, tables, plots and the report."""
