"""Findings from the scenarios and the prompts as rendered, before any call."""

import pytest

from tests.audit.conftest import LETTERS, SIZE, TOWNS, matching, warned

ASK = "{{ scenario.question }}"
LISTED = ASK + "{% for c in scenario.choices %}\n{{ 'ABCD'[loop.index0] }}. {{ c }}{% endfor %}"


def choices(n):
    return [TOWNS[(n + 7 * k) % SIZE] for k in range(4)]


@pytest.fixture
def validate(project):
    def findings(prompt, fields, *flags, **more):
        rows = [
            {"id": f"s{n}", "question": f"Where is stop {n}?", "answer": TOWNS[n]} | fields(n)
            for n in range(SIZE)
        ]
        project.spec(
            prompts={"ask": prompt},
            agents={"solo": {"prompt": "ask"}},
            scenarios=rows,
            metrics={"correct": matching("exact_match")},
            **more,
        )
        return project.json("validate", "spec.yaml", *flags)["findings"]

    return findings


def few(odd, usual):
    """Scenarios s3 and s4 are the odd ones."""
    return lambda n: odd(n) if n in (3, 4) else usual(n)


FAULTS = {
    "a copy": (
        "duplicate-scenario",
        ASK,
        few(lambda n: {"question": "Where is  stop 0?", "answer": TOWNS[0]}, lambda n: {}),
    ),
    "a blank": ("odd-expected", ASK, few(lambda n: {"answer": "NaN"}, lambda n: {})),
    "a letter past the options": (
        "odd-expected",
        LISTED,
        lambda n: {"choices": choices(n), "answer": "E" if n in (3, 4) else LETTERS[n]},
    ),
    "a label that is not offered": (
        "odd-expected",
        f"{ASK} Say north, south or east.",
        lambda n: {"answer": "west" if n in (3, 4) else ["north", "south", "east"][n % 3]},
    ),
    "a null option": (
        "broken-prompt",
        LISTED,
        lambda n: {"choices": [*choices(n)[:3], None if n in (3, 4) else "Other"]},
    ),
    "an empty passage": (
        "broken-prompt",
        "Passage: {{ scenario.passage }}\n" + ASK,
        few(lambda n: {"passage": ""}, lambda n: {"passage": f"It is in {TOWNS[n]}."}),
    ),
    "a note with the answer": (
        "answer-leak",
        ASK + " {{ scenario.notes }}",
        few(lambda n: {"notes": f"We found {TOWNS[n]} before."}, lambda n: {"notes": "Be exact."}),
    ),
    "an example that is a scenario": (
        "answer-leak",
        f"Where is stop 3?\n{TOWNS[3]}\n\nWhere is stop 4?\n{TOWNS[4]}\n\n{ASK}",
        lambda n: {},
    ),
}
SOUND = {
    "the answer among its options": (LISTED, lambda n: {"choices": choices(n)}),
    "the answer in a passage": (
        f"{ASK}\n{{{{ scenario.passage }}}}\n{ASK}",
        lambda n: {"passage": f"The bus goes on to {TOWNS[n // 2 * 2]}, and ends there."},
    ),
    "an optional part": (
        ASK + "{% if scenario.detail %} Detail: {{ scenario.detail }}{% endif %}",
        lambda n: {"detail": [None, "", "by bus", "by boat"][min(n % 9, 3)]},
    ),
    "null inside JSON": (
        ASK + "{{ scenario.record }}",
        lambda n: {"record": {"a": None, "b": [n, None]}},
    ),
    "braces that show a form": (
        ASK + ' Give {"answer": ...}, \\boxed{answer} or {answer}.',
        lambda n: {},
    ),
    "an option called None": (LISTED, lambda n: {"choices": [*choices(n)[:3], "None"]}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_data_is_found_with_its_scenarios(validate, fault):
    code, *given = FAULTS[fault]
    assert [(f["code"], f["scenarios"]) for f in warned(validate(*given))] == [(code, ["s3", "s4"])]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_look_alike_gets_no_finding(validate, name):
    assert validate(*SOUND[name]) == []


def test_a_conflicting_label_is_not_blamed_on_an_unsent_field(validate):
    (found,) = validate(ASK, lambda n: {"question": f"Where is stop {max(n, 1)}?"})
    assert (found["code"], found["scenarios"]) == ("same-input", ["s0", "s1"])
    assert "conflicting expected value" in found["message"]


def test_a_template_kept_in_vars_is_one_cause(validate):
    (found,) = validate("{{ vars.form }}", lambda n: {}, vars={"form": "Answer this: {question}"})
    assert found["code"] == "broken-prompt"
    assert "`{{ scenario.question }}`" in found["message"]


def test_a_sample_is_seeded_spread_over_the_slices_and_said_to_be_partial(validate, project):
    by_area = {"compare": {"slices": ["area"]}}
    (found,) = validate(ASK, lambda n: {"area": "abc"[n // 10]}, "--limit", 9, **by_area)
    assert found["code"] == "skewed-sample"
    assert "Fix: `--sample 9`" in found["message"]

    report = project.run("--sample", 9)
    assert report["partial"] == {"scenarios": 9, "of": SIZE, "sampled": True}
    assert "skewed-sample" not in str(report["findings"])
    areas = project.sql("select count(*) as n from scenarios group by data->>'area'")
    assert areas == [{"n": 3}] * 3
    larger = project.cli("run", "spec.yaml", "--sample", 12).stdout
    assert "12 of 30" in larger
    assert "9 reused" in larger
    assert "not both" in project.cli("run", "spec.yaml", "--sample", 2, "--limit", 2).stderr


def test_a_matrix_key_that_nothing_reads(validate):
    matrix = {"tone": ["kind", "curt"], "level": [0, 4]}
    (found,) = validate(ASK + "{{ matrix.tone }}", lambda n: {}, matrix=matrix)
    assert found["message"].startswith("Nothing reads the matrix's level,")
    assert validate(ASK + "{{ matrix }}", lambda n: {}, matrix=matrix) == []


def test_an_unread_field_that_only_groups_the_rows_is_a_note(validate):
    (found,) = validate(ASK, lambda n: {"coast": ["east", "west"][n % 2]})
    assert (found["code"], found["severity"]) == ("unread-field", "note")
    (found,) = validate(ASK, lambda n: {"coast": f"It lies {n} miles inland."})
    assert (found["code"], found["severity"]) == ("unread-field", "warning")


def test_a_letter_is_expected_of_options_that_are_never_shown(validate):
    (found,) = validate(ASK, lambda n: {"choices": choices(n), "answer": LETTERS[n]})
    assert found["code"] == "broken-prompt"
    assert "leaves out the options" in found["message"]


def test_a_letter_whose_option_is_listed_twice_is_odd(validate):
    twice = few(
        lambda n: {"choices": [TOWNS[n]] * 4, "answer": LETTERS[n]},
        lambda n: {"choices": choices(n), "answer": LETTERS[n]},
    )
    (found,) = warned(validate(LISTED, twice))
    assert "names an option that is listed twice" in found["message"]
    assert found["scenarios"] == ["s3", "s4"]
