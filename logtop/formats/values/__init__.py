"""From the text of fields to the values that are counted."""
