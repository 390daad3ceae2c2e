"""Views of curves, and kernels on them. They know no response and no model."""
