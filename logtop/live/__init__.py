"""The live runner: one thread that reads, keeps rows, and answers queries."""
