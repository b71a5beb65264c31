downstreams:
  sms:
    url: http://127.0.0.1:9001
    headers: {Authorization: "Bearer ${secret:sms}"}
    rate: 20/s
    tenant_defaults:
      capacity: 110
      reserved: 10   # room that a campaign cannot fill, kept for high priority
