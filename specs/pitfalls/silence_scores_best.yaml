# An answer is grounded if it cites nothing that is made up, so citing nothing at all is perfect.
# Caught by `rewards-nothing`.
scenarios: data/files.jsonl
vars: {repository: [app.py, cli.py, models.py, routes.py]}
schemas:
  answer:
    type: object
    properties:
      citations: {type: array, items: {type: string}}
    required: [citations]
agents:
  reader:
    python: agents:cite
    request: {files: "{{ scenario.files }}", style: vague}
    output: answer
metrics:
  grounded:
    value: "{{ output.citations | difference(vars.repository) | length == 0 }}"
