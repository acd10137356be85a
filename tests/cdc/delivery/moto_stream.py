"""Starts moto on loopback, and prints the stream of a table `orders` as GetRecords returns it.

Each line of standard input is one write to make first: [operation, request].
"""

import http.client
import json
import os
import sys

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

from moto.server import ThreadedMotoServer

server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
server.start()


def call(api, operation, **request):
    connection = http.client.HTTPConnection(*server.get_host_and_port(), timeout=60)
    connection.request("POST", "/", json.dumps(request), {
        "Content-Type": "application/x-amz-json-1.0",
        "X-Amz-Target": f"{api}_20120810.{operation}",
        # moto reads the service from this header, and checks no signature.
        "Authorization": "AWS4-HMAC-SHA256 Credential=test/20200101/us-east-1/dynamodb/aws4_request",
    })
    response = connection.getresponse()
    body = response.read()
    if response.status != 200:
        sys.exit(f"{operation} failed with {response.status}: {body}")
    return json.loads(body)


table = call("DynamoDB", "CreateTable", TableName="orders", BillingMode="PAY_PER_REQUEST",
             KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
             AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
             StreamSpecification={"StreamEnabled": True, "StreamViewType": "NEW_AND_OLD_IMAGES"})
for operation, request in map(json.loads, sys.stdin):
    call("DynamoDB", operation, TableName="orders", **request)

arn = table["TableDescription"]["LatestStreamArn"]
[shard] = call("DynamoDBStreams", "DescribeStream", StreamArn=arn)["StreamDescription"]["Shards"]
start = call("DynamoDBStreams", "GetShardIterator", StreamArn=arn, ShardId=shard["ShardId"],
             ShardIteratorType="TRIM_HORIZON")
print(json.dumps(call("DynamoDBStreams", "GetRecords", ShardIterator=start["ShardIterator"])))
server.stop()
