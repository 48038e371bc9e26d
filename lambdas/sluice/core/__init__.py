"""What every other package builds on: records, counts, fingerprints, the folder layout, time and errors."""
