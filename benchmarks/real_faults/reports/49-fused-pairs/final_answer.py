import evalspec


@evalspec.metric()
def final_answer(actual, expected):
    """Equal once spaces and thousands marks are gone."""

    def clean(text):
        text = str(text).replace(" ", "").strip().rstrip(".")
        return text.replace(",", "") if text.replace(",", "").isdigit() else text

    return clean(actual) == clean(expected)
