models:
  default:
    model: openai/gpt-4o-mini
    api_base: "${BASE:-http://127.0.0.1:19600/v1}"
    params:
      temperature: 0
  rival:
    model: openai/gpt-4.1-mini
    api_base: "${BASE:-http://127.0.0.1:19600/v1}"
    params:
      temperature: 0
  user:
    model: openai/gpt-4.1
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
  policy: You work for a shop. Cancel the order that the customer means. Read its number back and get a yes first.
  persona: |
    You are a customer. Open with: {{ scenario.opening }}
    Your order number is {{ scenario.order }}. Give it when asked.
    Write ###STOP### when your goal is met, or cannot be.
    Agreeing to an action does not complete it. Wait until the agent says that it is done.
agents:
  clerk:
    system: policy
    tools: [shop]
  new_clerk:
    system: policy
    tools: [shop]
    model: rival
  customer:
    system: persona
    model: user
  current:
    conversation:
      agent: clerk
      user: customer
      until: "{{ '###STOP###' in message }}"
      max_replies: 8
  candidate:
    conversation:
      agent: new_clerk
      user: customer
      until: "{{ '###STOP###' in message }}"
      max_replies: 8
scenarios: tasks.jsonl
metrics:
  cancelled:
    use: exact_match
    with:
      actual: "{{ state.shop.orders | selectattr('status', 'eq', 'cancelled') | pluck('id') }}"
      expected: "{{ [scenario.order] }}"
compare:
  agents: [current, candidate]
