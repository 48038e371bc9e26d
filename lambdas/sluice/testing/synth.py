"""Synthesizing a settings file, as `cdk synth` would."""

import json
from collections.abc import Callable
from pathlib import Path

from aws_cdk import App

from sluice.testing.aws_rules import broken_rules
from sluice.testing.template import Template
from sluice_cdk import build_stack


def synthesize(config: Path, out: Path, prepare: Callable[[App], object] = lambda app: None) -> Template:
    """Takes the context from the nearest cdk.json above `config`. `prepare` may add checks to the app."""
    found = [path for folder in config.resolve().parents if (path := folder / "cdk.json").exists()]
    app = App(outdir=str(out), context=json.loads(found[0].read_bytes()).get("context") if found else None)
    stack = build_stack(app, config)
    prepare(app)
    template = Template(app.synth().get_stack_by_name(stack.stack_name).template_full_path, config)
    assert not (broken := broken_rules(template)), f"AWS would refuse this stack: {broken}"
    return template
