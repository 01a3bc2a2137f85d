"""What the user asked, what must be read and counted for it, and the account of what was."""
