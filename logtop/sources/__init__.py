"""Where bytes come from: files, archives, pipes, and logs that are still growing. source.py has the protocol."""
