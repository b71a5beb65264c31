# OpenAI. Limits are per organisation or project, and per model. Add your own:
#
#   headers: {Authorization: "Bearer ${secret:openai}"}
#   rate: 500/m
#   limits: [{rate: 200000/m, unit: tokens}]
#
# Give each job an estimate, as in "cost": {"tokens": 1200}. The answer corrects it.
url: https://api.openai.com/v1
timeout: 10m
idempotent: false
responses:
  - when: status == 200
    cost:
      tokens: json.usage.total_tokens
  - when: status == 429 && "insufficient_quota" in [json.error.type, json.error.code]
    then: pause
    reason: "OpenAI: out of credit, or at a spend or usage limit"
  # Waiting would never let this job through, and would hold up the others.
  - when: status == 429 && json.error.message startsWith "Request too large"
    then: fail
    reason: "OpenAI: the request alone is above the token limit"
  - when: status == 429 && retry_after == 0
    then: throttle
    reason: "OpenAI: rate limit reached"
    wait: >-
      max(header("x-ratelimit-remaining-requests") == "0" ? seconds(header("x-ratelimit-reset-requests")) : 0,
      json?.error?.type == "tokens" || header("x-ratelimit-remaining-tokens") == "0" ? seconds(header("x-ratelimit-reset-tokens")) : 0)
  - when: status == 503 && json.error.code == "server_is_overloaded"
    then: throttle
    reason: "OpenAI: overloaded"
