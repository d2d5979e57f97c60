"""One run: the plug-in contract and its adapter, the loop, and checkpoints."""
