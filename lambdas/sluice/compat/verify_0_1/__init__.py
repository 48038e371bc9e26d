"""The parts of release 0.1.0's verify, kept only for programs that import them. Sluice uses none of them."""
