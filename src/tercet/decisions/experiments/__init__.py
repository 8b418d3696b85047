"""Which experiments to run next. It works on the draws, so on any kind of target."""
