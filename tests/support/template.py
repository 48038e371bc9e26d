"""Reading a synthesized template as CloudFormation and IAM would."""

import json
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

from tests.support.paths import DATA, ROOT

_PSEUDO = {"AWS::Partition": "aws", "AWS::Region": "us-east-1", "AWS::AccountId": "123456789012"}
_ARNS = {
    "AWS::S3::Bucket": "arn:aws:s3:::{BucketName}",
    "AWS::SQS::Queue": "arn:aws:sqs:us-east-1:123456789012:{QueueName}",
}


def synthesize(folder, toml=None, whitelist=None, env="dev"):
    """Synthesizes a stack, which must pass cdk-nag's AwsSolutions pack. Only for tests/system/."""
    from aws_cdk import App, Validations
    from cdk_nag import AwsSolutionsChecks

    from sluice_cdk.stack import build_stack

    shutil.copytree(DATA / "conf", folder / "conf")
    config = folder / f"conf/{env}.toml"
    if toml is not None:
        config.write_text(toml)
    if whitelist is not None:
        (folder / f"conf/wap-audit-tenant-whitelist-{env}.csv").write_text(whitelist)
    app = App(outdir=str(folder / "out"), context=json.loads((ROOT / "cdk.json").read_text())["context"])
    stack = build_stack(app, config)
    Validations.of(app).add_plugins(AwsSolutionsChecks(app))
    return Template(Path(app.synth().get_stack_by_name(stack.stack_name).template_full_path), config)


class Template:
    """A template's resources by logical id: `raw` as written, and `resolved` with references filled in."""

    def __init__(self, path, config=None):
        self.path, self.config = path, config
        self.raw = json.loads(path.read_text())["Resources"]
        self.resolved = {
            id: self._resolve(resource.get("Properties", {})) for id, resource in self.raw.items()
        }

    def all(self, kind):
        return [self.resolved[id] for id, resource in self.raw.items() if resource["Type"] == kind]

    def one(self, kind, **properties):
        (found,) = [each for each in self.all(kind) if properties.items() <= each.items()]
        return found

    def statements(self, role):
        policies = [policy for policy in self.all("AWS::IAM::Policy") if role in policy["Roles"]]
        return [statement for policy in policies for statement in policy["PolicyDocument"]["Statement"]]

    def asset(self, function):
        return self.path.parent / f"asset.{Path(function['Code']['S3Key']).stem}"

    def allows(self, role, action, resource, context=None):
        return permits(self.statements(role), action, resource, context or {})

    def bucket_policy(self, name):
        (id,) = [id for id, each in self.resolved.items() if each.get("BucketName") == name]
        return self.one("AWS::S3::BucketPolicy", Bucket=id)["PolicyDocument"]["Statement"]

    def _resolve(self, value):
        """A reference becomes an ARN if `_ARNS` has the resource's type, and the logical id otherwise."""
        match value:
            case {"Ref": id}:
                return _PSEUDO.get(id, id)
            case {"Fn::GetAtt": [id, _]}:
                return _ARNS.get(self.raw[id]["Type"], id).format_map(self.raw[id].get("Properties", {}))
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self._resolve(parts))
            case dict():
                return {key: self._resolve(item) for key, item in value.items()}
            case list():
                return [self._resolve(item) for item in value]
        return value


def permits(statements, action, resource, context, principal=None):
    """IAM's rule: some statement allows the request, and none denies it. A * matches a slash too."""
    account = principal and principal.split(":")[4]
    context = {"aws:SecureTransport": "true", "aws:PrincipalArn": principal, **context}

    def matches(value, patterns):
        filled = (pattern.replace("${aws:PrincipalAccount}", str(account)) for pattern in listed(patterns))
        return value is not None and any(fnmatchcase(value, pattern) for pattern in filled)

    effects = {
        statement["Effect"]
        for statement in statements
        if matches(action, statement["Action"])
        and matches(resource, statement["Resource"])
        and ("Principal" not in statement or matches(principal, statement["Principal"]["AWS"]))
        and all(
            matches(context.get(key), patterns) != ("Not" in operator)
            for operator, tests in statement.get("Condition", {}).items()
            for key, patterns in tests.items()
        )
    }
    return effects == {"Allow"}


def listed(value):
    return value if isinstance(value, list) else [value]
