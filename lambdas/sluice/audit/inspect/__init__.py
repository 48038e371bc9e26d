"""`sluice inspect`: advice on the framing, message and fields that fit a producer's file."""
