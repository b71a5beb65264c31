downstreams:
  llm:
    url: http://127.0.0.1:9000/v1
    headers: {Authorization: "Bearer ${secret:llm}"}
    rate: 600/m                          # requests
    limits:
      - {rate: 300000/m, unit: tokens}   # each job's estimate is taken before it is sent
    timeout: 2m
    responses:
      - cost: {tokens: json.usage.total_tokens}   # tokens past the estimate delay later jobs
