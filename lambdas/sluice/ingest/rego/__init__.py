"""Rules in Rego, run by regopy. Only `sluice.rego.engine` needs the `rego` extra."""
