# Shopify's GraphQL Admin API. Each shop has its own bucket of points, so make
# each shop a tenant:
#
#   tenant_defaults:
#     limits: [{rate: 100/s, burst: 1000, unit: points, refund: true}]
#   tenants:
#     acme:
#       url: https://acme.myshopify.com/admin/api/2026-10/graphql.json
#       headers: {X-Shopify-Access-Token: "${secret:acme}"}
#
# Give each job its requested cost, as in "cost": {"points": 50}. The answer corrects it.
idempotent: false
responses:
  # The wait is the shortfall of points over the rate at which they come back.
  - when: status == 200 && any(json.errors, .extensions?.code == "THROTTLED")
    then: throttle
    scope: tenant
    reason: "Shopify: the shop's bucket is empty"
    wait: >-
      let cost = json.extensions.cost;
      (cost.requestedQueryCost - cost.throttleStatus.currentlyAvailable) / cost.throttleStatus.restoreRate
  - when: status == 200
    cost:
      points: json.extensions.cost.actualQueryCost
  - when: status == 200 && any(json.errors, .extensions?.code == "INTERNAL_SERVER_ERROR")
    then: no_answer
    reason: "Shopify: an internal error left the outcome open"
  - when: status == 200 && json.data == nil && len(json.errors) > 0
    then: fail
    reason: "Shopify: the query was rejected"
  - when: status in [402, 423]
    then: pause
    scope: tenant
    reason: "Shopify: the shop is frozen or locked"
