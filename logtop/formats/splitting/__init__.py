"""The formats themselves: each cuts lines into the text of their fields."""
