"""What one trial does: a model loop, a workflow, or a request to an outside agent."""
