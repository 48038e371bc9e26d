"""As much of Go's templates and time layouts as the tools that Sluice replaces let their users write."""
