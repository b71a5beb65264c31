#!/bin/sh
# Enqueues one SMS and waits for the provider's answer.
set -eu
jobs="${SHAPER_SERVER:-http://127.0.0.1:8417}/v1/downstreams/sms/tenants/acme/jobs"

# --retry waits out a 429 for as long as Retry-After says. The id makes a repeat harmless.
curl --silent --show-error --fail-with-body --retry 10 "$jobs" \
  --header 'Content-Type: application/json' \
  --data '{"id": "from-curl", "path": "/messages", "json": {"to": "+15550101", "text": "Hello from curl"}}'

curl --silent --show-error --fail-with-body "$jobs/from-curl?wait=30s"
