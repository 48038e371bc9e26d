"""Input formats: decompressing a source, splitting it into records, and decoding each record."""
