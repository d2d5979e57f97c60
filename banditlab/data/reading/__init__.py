"""From files, frames and records to named columns of cells, and back to files."""
