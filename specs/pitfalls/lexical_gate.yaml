# A rebuttal counts as a conflict only if it shares a word with the claim. Specialists use their own
# words, so every debate shows none. Caught by `constant`.
scenarios: data/decisions.jsonl
agents:
  council:
    python: agents:debate
    request: {decision: "{{ scenario.decision }}"}
metrics:
  conflicts:
    value: >-
      {% set found = namespace(conflicts=0) %}
      {% for said in output.rebuttals if said.by < said.of %}
      {% set shared = said.claim.split() | intersect(said.argument.split()) %}
      {% set found.conflicts = found.conflicts + (1 if shared else 0) %}
      {% endfor %}
      {{ found.conflicts }}
    range: [0, 6]   # the pairs among four specialists
    better: neither
