agents:
  current:
    recorded: current.jsonl
    map:
      output: "{{ reply.output }}"
  candidate:
    recorded: candidate.jsonl
    map:
      output: "{{ reply.output }}"
scenarios:
  file: tasks.jsonl
  expected: [seller_floor, buyer_ceiling]
metrics:
  good_deal:
    value: "{{ scenario.buyer_ceiling >= output.price >= scenario.seller_floor }}"
