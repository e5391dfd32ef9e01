"""What the measurements share: worker processes, clocks, tables and recorded results."""
