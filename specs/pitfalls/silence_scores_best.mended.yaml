# Fixed: the score is a share of the citations, and is not applicable when there are none.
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
    use: set_precision
    with: {actual: "{{ output.citations }}", expected: "{{ vars.repository }}"}
