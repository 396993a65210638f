"""Layers of neural networks, over the bundled `nn/layers`."""
