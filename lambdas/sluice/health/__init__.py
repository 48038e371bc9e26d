"""How a deployed environment is doing: its status, and a probe that sends one record through it."""
