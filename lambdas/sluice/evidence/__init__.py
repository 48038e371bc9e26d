"""The proof that the main job lost and changed nothing.

`verify.py` runs a verification on this machine, and `hourly.py` schedules them for a deployed stack. Either
way a `Run` (`run.py`) takes it through its steps. `seals/` signs what has passed, and checks the signatures.
"""
