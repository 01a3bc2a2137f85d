"""What the dashboard and the reports share: the protocol that they speak, and how figures read. No Textual."""
