"""From blocks of text to columns, in stages: envelopes, detection and inference, splitting, values."""
