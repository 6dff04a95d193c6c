import sacrebleu

import evalspec


@evalspec.metric(range=(0, 1))
def answer_bleu(actual, expected):
    """Sentence BLEU against the reference translations."""
    references = []
    for answer in expected:
        references.append(answer.strip())
    return round(sacrebleu.sentence_bleu(str(actual), references).score / 100, 6)
