"""Keeps programs that were written for an earlier release working. docs/compatibility.md has the rules."""
