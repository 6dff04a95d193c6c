models:
  default:
    model: openai/gpt-4o-mini
    api_base: "${BASE:-http://127.0.0.1:19600/v1}"
    params:
      temperature: 0
  large:
    model: openai/gpt-4o
    api_base: "${BASE:-http://127.0.0.1:19600/v1}"
    params:
      temperature: 0
environments:
  shop:
    tables:
      orders: "{{ scenario.orders }}"
    tools:
      cancel_order:
        description: Cancel an open order.
        parameters:
          id:
            type: integer
        sql: update orders set status = 'cancelled' where id = $id returning *
prompts:
  policy: You work for a shop. Cancel the order that the customer means.
  ask: "{{ scenario.opening }}"
agents:
  current:
    system: policy
    prompt: ask
    tools: [shop]
  candidate:
    system: policy
    prompt: ask
    tools: [shop]
    model: large
scenarios: tasks.jsonl
metrics:
  cancelled:
    use: exact_match
    with:
      actual: "{{ state.shop.orders | selectattr('status', 'eq', 'cancelled') | pluck('id') }}"
      expected: "{{ [scenario.order] }}"
compare:
  agents: [current, candidate]
