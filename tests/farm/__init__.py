"""Long trials of the daemon: crashes, a soak, and the cost of a hit and of a refusal."""
