"""What Sluice remembers between runs: receipts, their leases and amendments, and who wrote each output."""
