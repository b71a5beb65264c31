# The configuration of `make run`. Its API is `shaperd mock`, which answers 429
# above 10 calls a second. docs/configuration.md describes every key.
downstreams:
  sms:
    url: http://127.0.0.1:8418
    rate: 10/s # shared by all tenants
    tenant_defaults:
      capacity: 1000 # a full queue answers 429 with Retry-After
    tenants:
      acme: {weight: 3} # three times the share of any other tenant
      trial: {mode: token, rate: 1/s, burst: 5} # five at once, then refused
