"""For each kind of failure, the search through the history for the line to blame."""
