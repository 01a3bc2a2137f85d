"""The raw rows that a watch keeps."""
