"""From what users hold to named blocks of columns, and back. It knows no model."""
