"""A fit: choose the members, run them through the stages, and judge them on held-out rows."""
