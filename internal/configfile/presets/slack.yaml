# Slack's Web API. Limits are per method and workspace, so use a downstream for
# each busy method and a tenant for each workspace:
#
#   tenant_defaults: {rate: 50/m}
#   tenants:
#     acme: {headers: {Authorization: "Bearer ${secret:acme}"}}
#
# A throttle is a plain 429 with Retry-After. Other errors come inside a 200.
url: https://slack.com/api
idempotent: false
responses:
  - when: status == 200 && json.ok == false && json.error in ["ratelimited", "rate_limited"]
    then: throttle
    reason: "Slack: rate limit reached"
  - when: status == 200 && json.ok == false && json.error in ["invalid_auth", "account_inactive", "token_revoked", "token_expired"]
    then: pause
    reason: "Slack: the token is no longer valid"
  - when: status == 200 && json.ok == false && json.error in ["service_unavailable", "request_timeout", "team_added_to_org", "org_login_required"]
    then: retry
    reason: "Slack: unavailable for now"
  # Slack says that part of such a call may have succeeded.
  - when: status == 200 && json.ok == false && json.error in ["internal_error", "fatal_error"]
    then: no_answer
    reason: "Slack: an internal error left the outcome open"
  - when: status == 200 && json.ok == false
    then: fail
    reason: "Slack: the call was rejected"
