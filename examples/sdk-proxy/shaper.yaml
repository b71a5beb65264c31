downstreams:
  github:
    url: http://127.0.0.1:9005
    headers: {Authorization: "Bearer ${secret:github}"}
    rate: 5/s
