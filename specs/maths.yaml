description: Does working step by step beat answering at once on short maths problems?

models:
  default: {model: openai/gpt-5.4-mini, params: {max_tokens: 2000}}

prompts:
  at_once: |-
    {{ scenario.problem }}
    Reply with only the exact answer, in \boxed{}.
  step_by_step: |-
    {{ scenario.problem }}
    Work step by step, then give the exact answer in \boxed{}.

agents:
  at_once: {prompt: at_once}
  step_by_step: {prompt: step_by_step}

scenarios: data/maths.jsonl

metrics:
  correct:
    use: math_match   # needs the extra: pip install ".[math]"
    with: {actual: "{{ output }}", expected: "{{ scenario.answer }}"}
