"""Enqueues one SMS and waits for the provider's answer."""

import json
import os
import sys
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

SERVER = os.environ.get("SHAPER_SERVER", "http://127.0.0.1:8417")
JOBS = f"{SERVER}/v1/downstreams/sms/tenants/acme/jobs"


def call(url, body=None):
    data = None if body is None else json.dumps(body).encode()
    while True:
        try:
            with urlopen(Request(url, data, {"Content-Type": "application/json"})) as response:
                return json.load(response)
        except HTTPError as error:
            if error.code != 429:
                sys.exit(f"{error.code}: {error.read().decode()}")
            time.sleep(int(error.headers["Retry-After"]))  # the queue is full


job = call(JOBS, {"path": "/messages", "json": {"to": "+15550102", "text": "Hello from Python"}})
while job["state"] in ("waiting", "delayed", "running"):
    job = call(f"{JOBS}/{job['id']}?wait=30s")
if job["state"] != "done":
    sys.exit(f"{job['state']}: {job.get('reason', '')}")
print(job["result"]["status"], job["result"]["body"])
