"""From scores to summaries, paired verdicts and gates."""
