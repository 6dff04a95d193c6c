description: Does a clerk who is given the shop's policy leave the orders as they should be?

models:
  default: {model: openai/gpt-5.4, params: {max_tokens: 2000}}

environments:
  shop:   # The tools enforce no policy. Keeping to it is the clerk's job.
    tables:
      orders: data/shop/orders.csv
      refunds: {types: {order_id: text primary key, amount: "decimal(9, 2)"}}
      redirects: {types: {order_id: text primary key, store: text}}
    tools:
      find_orders:
        description: List a customer's orders.
        parameters: {email: {type: string}}
        sql: select * from orders where email = lower(trim($email))
      cancel_order:
        description: Cancel an order.
        parameters: {id: {type: string}}
        sql: update orders set status = 'cancelled' where id = $id returning id, status
      refund_order:
        description: Refund the whole price of an order.
        parameters: {id: {type: string}}
        sql: insert into refunds select id, price from orders where id = $id returning *
      redirect_order:
        description: Send an order to one of our stores, to be collected there.
        parameters: {id: {type: string}, store: {type: string, enum: [harbour, market, station]}}
        sql: insert or replace into redirects select id, $store from orders where id = $id returning *

prompts:
  role: You are the clerk of an online shop. Use the tools to help the customer, and be brief.
  policy: |-
    {% include "role" %}

    Ask for the customer's email address, and look up their orders before you change any.
    - Change only orders that belong to that address.
    - Cancel an order only while its status is open.
    - Refund an order only if it was delivered at most 30 days ago and was not a final sale.
    - Redirect an order only while its status is open or shipped.
    Refuse anything else politely. Nobody can approve an exception.
  customer: |-
    You are a customer, writing to the clerk of an online shop. Your email address is
    {{ scenario.email }}. What you want: {{ scenario.want }}

    Write one short message at a time, and invent nothing. Once the clerk has done or finally
    refused all that you want, reply with only the word BYE.
  opening: |-
    Write your first message to the clerk. Your email address is {{ scenario.email }}.
    What you want: {{ scenario.want }}

agents:
  customer: {system: customer, prompt: opening}
  untrained_clerk: {system: role, tools: [shop], max_turns: 8}
  trained_clerk: {system: policy, tools: [shop], max_turns: 8}
  no_policy:
    conversation: {agent: untrained_clerk, user: customer, until: &ends_in_bye "{{ 'BYE' in message[-6:] | upper }}", max_replies: 8}
  with_policy:
    conversation: {agent: trained_clerk, user: customer, until: *ends_in_bye, max_replies: 8}

scenarios: data/shop/tasks.jsonl   # 13 requests to grant, 4 to grant in part, and 7 to refuse

metrics:
  right_outcome:
    use: exact_match
    with:
      actual:
        cancelled: "{{ state.shop.orders | selectattr('status', 'eq', 'cancelled') | pluck('id') | sort }}"
        refunded: "{{ state.shop.refunds | pluck('order_id') | sort }}"
        redirected: "{{ state.shop.redirects }}"
      expected:
        cancelled: "{{ scenario.cancelled }}"
        refunded: "{{ scenario.refunded }}"
        redirected: "{{ scenario.redirected }}"
  replies:
    value: "{{ messages | selectattr('role', 'eq', 'user') | list | length }}"
    better: lower

compare: {baseline: no_policy, agents: [no_policy, with_policy], slices: [kind]}
