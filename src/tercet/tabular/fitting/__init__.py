"""A fit: choose the members, run them through the stages, judge them and stack them."""
