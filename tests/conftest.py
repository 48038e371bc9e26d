import os
from functools import cache

import pytest
from hypothesis import HealthCheck, settings
from moto import mock_aws
from moto.server import ThreadedMotoServer

from tests.support.deployment import Deployment
from tests.support.paths import DATA
from tests.support.template import synthesize
from tests.support.workspace import Workspace

EVERYTHING = DATA / "everything.toml"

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
    parser.addoption("--seeds", type=int, default=8, help="how many seeds the conservation test runs")
    parser.addoption("--first-seed", type=int, default=0)


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first = metafunc.config.getoption("--first-seed")
        metafunc.parametrize("seed", range(first, first + metafunc.config.getoption("--seeds")))


@pytest.fixture(scope="session")
def synth(tmp_path_factory):
    """Synthesizes conf/dev.toml, or other settings in its place."""
    return cache(lambda *args, **options: synthesize(tmp_path_factory.mktemp("synth"), *args, **options))


@pytest.fixture(scope="session")
def stacks(synth):
    return lambda mode: synth() if mode == "firehose" else synth('mode = "router"')


@pytest.fixture(scope="session")
def everything(synth):
    return synth(EVERYTHING.read_text())


@pytest.fixture(scope="session")
def existing(synth):
    """In router mode, on buckets that it does not make, with a topic that it does not make either."""
    buckets = '[buckets]\ncentral = "old-central"\nenvironment = "old-environment"\n'
    topic = '[alarms]\ntopic = "arn:aws:sns:us-east-1:123456789012:on-call"'
    return synth(f'mode = "router"\n{EVERYTHING.read_text().replace("[alarms]", buckets + topic)}')


@pytest.fixture
def moto():
    with mock_aws():
        yield


@pytest.fixture
def endpoint():
    """moto as a server, for a client in another process or with an endpoint of its own."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def deployed(synth, moto):
    return Deployment(synth())


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)
