# Anthropic. Limits are per organisation and class of model. Add your own:
#
#   headers: {x-api-key: "${secret:anthropic}"}
#   rate: 50/m
#   limits:
#     - {rate: 30000/m, unit: input_tokens}
#     - {rate: 8000/m, unit: output_tokens, refund: true}
#
# Give each job an estimate, as in "cost": {"input_tokens": 900, "output_tokens": 300}.
# The answer corrects it. Tokens read from the cache are not counted.
url: https://api.anthropic.com/v1
headers:
  anthropic-version: "2023-06-01"
timeout: 10m
idempotent: false
responses:
  - when: status == 200
    cost:
      input_tokens: json.usage.input_tokens + (json.usage.cache_creation_input_tokens ?? 0)
      output_tokens: json.usage.output_tokens
  - when: status == 429 && json.error.details.error_code == "enforced_spend_limit_reached"
    then: pause
    reason: "Anthropic: the tier's monthly spend cap is reached"
  - when: status == 400 && json.error.message matches "^You have reached your specified (workspace )?API usage limits"
    then: pause
    reason: "Anthropic: your own spend limit is reached"
  - when: status == 402 || status == 400 && json.error.message startsWith "Your credit balance is too low"
    then: pause
    reason: "Anthropic: out of credit, or a billing problem"
  - when: status == 529
    then: throttle
    scope: downstream
    reason: "Anthropic: overloaded"
