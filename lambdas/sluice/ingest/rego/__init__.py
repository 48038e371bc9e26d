"""Rules in Rego, run by regopy. Only `engine.py` needs the `rego` extra."""
