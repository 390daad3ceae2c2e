"""What a fit assumes of its samples unasked. What a model can explain is data."""
