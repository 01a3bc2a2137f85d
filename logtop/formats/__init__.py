"""From blocks of text to named fields: what each log format is, and how a file's format is found."""
