"""From YAML to a checked, frozen Spec."""
