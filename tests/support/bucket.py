"""A bucket in moto, for tests that need S3 but no stack."""

import boto3

from tests.support.records import Output


class Bucket(Output):
    def __init__(self, name):
        self.name, self.s3 = name, boto3.client("s3")
        self.s3.create_bucket(Bucket=name)

    def put(self, key, body):
        self.s3.put_object(Bucket=self.name, Key=key, Body=body)

    def delete(self, prefix):
        for key in self.keys(prefix):
            self.s3.delete_object(Bucket=self.name, Key=key)

    def keys(self, prefix=""):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def objects(self, prefix=""):
        return {
            key: self.s3.get_object(Bucket=self.name, Key=key)["Body"].read() for key in self.keys(prefix)
        }
