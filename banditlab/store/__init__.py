"""A service's durable record, in SQLite or PostgreSQL. docs/formats.md specifies it."""
