"""What the dashboard and the reports share: the backend protocol, and the formatting of figures. No Textual."""
