"""Runs a command whose AWS is a moto on loopback, with the example template's table under several names."""

import logging
import os
import subprocess
import sys
from pathlib import Path
from threading import Thread

import boto3  # type: ignore[import-untyped]
import yaml  # type: ignore[import-untyped]
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

HOST = "127.0.0.1"
TEMPLATE = Path(__file__).parents[2] / "examples" / "lambda-tasks.yaml"


def start_moto() -> str:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    # One request at a time, because moto does not make a conditional write atomic across threads.
    server = make_server(HOST, 0, DomainDispatcherApplication(create_backend_app), threaded=False)
    Thread(target=server.serve_forever, daemon=True).start()
    return f"http://{HOST}:{server.port}"


def point_every_sdk_at(endpoint: str) -> None:
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=endpoint,
        AWS_REGION="us-east-1",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ACCESS_KEY_ID="test",
        AWS_SECRET_ACCESS_KEY="test",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        no_proxy=HOST,
    )


def create_tables() -> None:
    # This loader passes over CloudFormation's tags.
    table = yaml.load(TEMPLATE.read_text(), yaml.BaseLoader)["Resources"]["Table"]["Properties"]
    shape = {
        name: table[name] for name in ("AttributeDefinitions", "BillingMode", "GlobalSecondaryIndexes", "KeySchema")
    }
    client = boto3.client("dynamodb")
    for name in ("tasks", "upgraded", "sampled"):
        client.create_table(TableName=name, **shape)
    keys = {"AttributeDefinitions": shape["AttributeDefinitions"][:1], "KeySchema": shape["KeySchema"]}
    client.create_table(TableName="unindexed", BillingMode=shape["BillingMode"], **keys)


if __name__ == "__main__":
    point_every_sdk_at(start_moto())
    create_tables()
    sys.exit(subprocess.call(sys.argv[1:]))
