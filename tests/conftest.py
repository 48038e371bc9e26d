import os

import boto3
import botocore.loaders
import botocore.session
import pytest
from hypothesis import HealthCheck, settings
from moto import mock_aws

from tests.support.workspace import Workspace

# No test can reach an account, whatever the shell is logged in to.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "CDK_DISABLE_CLI_TELEMETRY": "true",
    "CDK_DISABLE_VERSION_CHECK": "1",
    "JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION": "20",
}

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=8, help="how many seeds each seeded test runs")
    parser.addoption("--first-seed", type=int, default=0)


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first = metafunc.config.getoption("--first-seed")
        metafunc.parametrize("seed", range(first, first + metafunc.config.getoption("--seeds")))


@pytest.fixture(scope="session")
def service_models():
    """botocore's cache of AWS's API descriptions. Parsing them takes longer than most tests do."""
    return botocore.loaders.create_loader()


@pytest.fixture
def moto(service_models, monkeypatch):
    """AWS, mocked in this process. Each test gets a new default boto3 session, and may add hooks to it."""
    # A child process would not be mocked, and would call the real AWS.
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    monkeypatch.setattr("sluice.engine.processes.ProcessPoolExecutor", None)
    with mock_aws():
        session = botocore.session.get_session()
        session.register_component("data_loader", service_models)
        boto3.setup_default_session(botocore_session=session)
        yield


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)
