"""A fit as people read and keep it: summaries, reports, plots and saved files."""
