"""Bayes by Backprop (Blundell, Cornebise, Kavukcuoglu and Wierstra 2015, arXiv:1505.05424)."""
