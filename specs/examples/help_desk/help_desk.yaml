description: |
  Does a help desk behind HTTP get a simulated customer what they want, and in how many turns?
  Start service.py first. The customer is a model; `--model` picks another.

models:
  default: openai/gpt-5.4-mini

prompts:
  customer: |-
    You are a customer in a chat with a help desk. Your order is number {{ scenario.order }}.
    {{ scenario.trouble }} You want them to {{ scenario.wish }} it.
    Give one fact at a time, and only when asked.
    {% for turn in input.turns %}
    You: {{ turn.said }}
    Help desk: {{ turn.desk.text }}
    {% endfor %}
    Write your next message and nothing else.

agents:
  customer: {prompt: customer}
  desk:
    http: {url: "${HELP_DESK_URL:-http://127.0.0.1:8765}/chat", timeout: 30}
    request: {session: "{{ trial.id }}", message: "{{ input.message }}"}
  conversation:
    steps:
      - name: turn
        rounds: 6
        until: "{{ output.desk.ticket is not none }}"
        steps:
          - {name: said, agent: customer, role: environment, with: {turns: "{{ history }}"}}
          - {name: desk, agent: desk, with: {message: "{{ steps.said }}"}}
        result: {said: "{{ steps.said }}", desk: "{{ steps.desk }}", number: "{{ round }}"}

scenarios:
  - {id: cracked, order: "48213", trouble: The mug came cracked., wish: replace}
  - {id: late, order: "77102", trouble: The parcel is three weeks late., wish: cancel}
  - {id: wrong-size, order: "30958", trouble: The boots are too small., wish: refund}
  - {id: twice, order: "61447", trouble: You ordered the lamp twice by mistake., wish: cancel}
  - {id: dead, order: "19024", trouble: The kettle does not switch on., wish: replace}
  - {id: colour, order: "85531", trouble: The rug is not the colour shown., wish: refund}

metrics:
  resolved:
    value: "{{ output.desk.ticket == scenario.wish ~ ' ' ~ scenario.order }}"
  turns: {value: "{{ output.number }}", better: lower, range: [1, 6]}

compare: {agents: [conversation]}
