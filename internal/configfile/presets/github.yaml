# GitHub, REST and GraphQL. Limits are per user or installation. Add your own:
#
#   headers: {Authorization: "Bearer ${secret:github}"}
#   rate: 5000/h
#
# With a token for each installation, put headers and rate on the tenants.
url: https://api.github.com
idempotent: false
responses:
  # A limit shows as 403 or 429, or in GraphQL as an error inside a 200.
  - when: >-
      status == 429 ||
      status == 403 && (retry_after > 0 || header("x-ratelimit-remaining") == "0" || lower(body) contains "rate limit") ||
      status == 200 && path endsWith "graphql" && json.data == nil &&
      any(json.errors, .type == "RATE_LIMITED" || lower(.message) contains "rate limit")
    then: throttle
    reason: "GitHub: rate limit reached"
    wait: >-
      retry_after > 0 ? retry_after :
      header("x-ratelimit-remaining") == "0" ? until(header("x-ratelimit-reset")) + 1 : 60
  # The last call of the hour went through. The next would not.
  - when: status in 200..299 && header("x-ratelimit-remaining") == "0"
    then: done
    wait: until(header("x-ratelimit-reset")) + 1
