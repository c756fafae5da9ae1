"""Arrays, frames, dates and parameters, turned into checked numbers."""
