"""PonderNet (Banino, Balaguer and Blundell 2021, arXiv:2107.05407), and its baselines."""
