"""What to run: SPECs, what they name, and the record of an experiment."""
