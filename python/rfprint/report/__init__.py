"""Self-contained HTML reports, their figures, and the statistics in them."""
