"""Tables in, encoded arrays out.

The modules here read users' tables. Readers of particular data are in `datasets` and `studies`.
"""
