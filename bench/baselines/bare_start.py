"""The cold-start baseline: it loads only boto3, Powertools, and the clients that Sluice starts with."""

import boto3
from aws_lambda_powertools import Logger, Metrics
from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType

handler = (Logger(), Metrics(), BatchProcessor(EventType.SQS), boto3.client("s3"), boto3.client("firehose"))
