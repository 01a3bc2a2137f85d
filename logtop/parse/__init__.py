"""From blocks of text to batches of raw rows, several at a time."""
