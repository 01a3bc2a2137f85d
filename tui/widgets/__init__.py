"""Widgets that paint their own lines. Text reaches the terminal as segments, never as markup."""
