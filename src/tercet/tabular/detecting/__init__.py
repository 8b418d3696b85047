"""What a fit infers of its rows before it trains: groups, dates, copies, support and scale."""
