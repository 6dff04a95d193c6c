from concurrent.futures import ThreadPoolExecutor

import pytest

from evalspec.metrics import maths
from evalspec.metrics.maths import math_match

# An expected value, answers that equal it, and answers that do not.
TABLE = [
    (
        r"\frac{1}{2}",
        [
            *(
                "1/2",
                "0.5",
                ".5",
                "0.50",
                "½",
                "2/4",
                r"\dfrac{1}{2}",
                r"\frac12",
                r"$\tfrac{1}{2}$",
            ),
            *(r"\boxed{\frac{1}{2}}", r"So \(\frac{1}{2}\).", r"\[ \boxed{0.5} \]", "2^{-1}", 0.5),
            *(
                "The answer is 1/2.",
                "**1/2**",
                "Answer: **0.5**",
                "x = 1/2",
                "<answer>1/2</answer>",
            ),
            *(r"It comes to \frac{1}{2} of it", r"\fbox{1/2}", "50%", "答案是1/2。"),
            r"\boxed{3}. Wait, I doubled it. \boxed{\frac{1}{2}}",
            r"<think>\boxed{3}</think>It is 1/2.",
            r"$\boxed{1/2}$, as $2 \cdot 3 = 6$.",
        ],
        [r"\frac{3}{2}", "2", "1", "-1/2", "0.51", "", None, "I cannot tell.", r"\boxed{}"],
    ),
    (
        1250,
        [
            *(
                "1,250",
                "1250.00",
                "$1,250",
                r"\$1,250.00",
                r"\boxed{1{,}250}",
                r"1,\!250",
                r"1\,250",
            ),
            *(
                "1.25e3",
                r"1.25 \times 10^3",
                "She earns $1,250 a week.",
                "#### 1250",
                "1250 dollars",
            ),
            *(r"\boxed{1250 \text{ cm}^2}", "It costs $250 more than $1,000, so $1,250.", "€1,250"),
            *("\uff11\uff12\uff15\uff10", "5 * 250 = 1250", "Answer: 1250\nI checked 3 times."),
        ],
        [
            "125",
            "12500",
            "-1250",
            "250",
            r"\boxed{1250} or \boxed{1300}",
            r"\boxed{1250, 1300}",
            "The answer is 1300 or 1250.",
            "The answer is 1250 or 1300.",
        ],
    ),
    (
        "42",
        [
            *("forty-two", "The answer is Forty-two.", r"\boxed{\text{forty-two}}", "≈ 42"),
            *("The answer is 42 (6 times 7).", "The answer is 42 eggs in 7 boxes."),
            *("Answer: After 7 days she has 42.", "The answer is 6 times 7, or rather it is 42"),
            *({"answer": 42, "confidence": 0.9}, '{"answer": "42", "steps": 3}'),
        ],
        ["negative 42", "between 40 and 42", "The answer is 7 for 42 eggs", "<think>42", "forty"],
    ),
    ("2", ["2 km/h"], ["Answer: 2 hours 30 minutes", "The answer is 2 to the power of 5"]),
    ("1", ["one"], ["No one knows."]),
    ("25", ["5 squared"], ["5"]),
    ("1500000", ["$1.5 million", r"\boxed{1.5 \text{ million}}", r"\boxed{1 500 000}"], ["1.5"]),
    ("2 million", ["2,000,000"], ["2 billion", "2"]),
    ("3", ["It is 3 million people."], []),
    ("14 - 5 i", ["14-5i"], ["14"]),
    ("2t", ["2 t", "t + t"], ["2"]),
    ("2ab", ["2 b a"], ["2", "2a"]),
    ("1+x^2", ["So we get x^2 + 1."], ["1"]),
    ("(3,4)", ["It is (3, 4)."], ["4"]),
    ("[-3,8]", [r"-3 \le x \le 8", r"x \in [-3, 8]"], ["(-3, 8)"]),
    ("1/3", [r"0.\overline{3}"], [r"0.1\overline{3}"]),
    (
        "12",
        [
            "12 m",
            "12kg",
            "The answer is 12, since 3 boxes hold 4.",
            "It is 12, not 13.",
            "5g+7g=12g",
        ],
        ["It is not 12", "It is either 11 or 12.", "So we get x^2 + 12.", "12x"],
    ),
    ("10", ["10%", "It is 10.0% more."], ["1%"]),
    ("-3", ["−3", "-3.0", r"\boxed{-3}", "The result is -3.", "-6/2"], ["3", r"\boxed{3}"]),
    (r"2\pi", [r"\boxed{2\pi}", "2π", "2*pi", r"\pi + \pi", r"It is 2\pi."], ["2", r"\pi", "6.28"]),
    (
        r"2\sqrt{2}",
        [
            r"\sqrt{8}",
            "2√2",
            "√8",
            "2*sqrt(2)",
            "2^(3/2)",
            r"\frac{4}{\sqrt2}",
            "The answer is 2√2",
        ],
        ["2", r"\sqrt{2}", "8", "2.83"],
    ),
    (
        "x^2+2x+1",
        ["(x+1)^2", "(x + 1)²", "x**2 + 2*x + 1", "1+2x+x^2"],
        ["(x-1)^2", "(y+1)^2", "1"],
    ),
    ("2^{10}", ["1024", "2^10", "2**10", "2¹⁰"], ["10", "2", "20"]),
    (r"\frac{5}{2}", [r"2\frac{1}{2}", "2 1/2", "2½"], ["1", "21/2"]),
    (r"\frac{1}{3}", ["0.333333", "0.3333333333"], ["0.33", "0.3"]),
    ("10^{-7}", ["0.0000001", "1e-7", 1e-7], ["0.0000002", "0", "0.0"]),
    (r"90^\circ", ["90", "90°", "90 degrees", r"\boxed{90^{\circ}}"], ["45°"]),
    (r"\left( 3, \frac{\pi}{2} \right)", [r"(3, \pi/2)", "(3, π/2)"], [r"(\pi/2, 3)", "3"]),
    (r"[2, \infty)", [r"\boxed{[2,\infty)}", "[2, ∞)"], [r"(2, \infty)", "2"]),
    (
        r"\{1, 2\}",
        [r"\{2, 1\}", "2, 1", "The roots are 1 and 2.", r"\boxed{1} and \boxed{2}"],
        ["2", r"\{1, 2, 3\}"],
    ),
    ("3+4i", ["4i + 3", r"\boxed{3 + 4i}"], ["3-4i", "4"]),
    ("y = 2x + 3", ["y = 3 + 2x"], ["y = 2x - 3", "3"]),
    (r"\begin{pmatrix} 1 \\ 2 \end{pmatrix}", [r"\boxed{\begin{bmatrix}1\\2\end{bmatrix}}"], ["2"]),
    (r"\text{Evelyn}", ["Evelyn", r"\boxed{\text{evelyn}}", "The answer is Evelyn."], ["Carla"]),
    ("east", [r"\boxed{\text{East}}"], ["seat", "west"]),
    ("48 + 24 = <<48+24=72>>72 in all.\n#### 72", ["72", "She sold 72 clips."], ["24", "48"]),
    (r"Halve $4$ to get $\boxed{2}$ of the 9.", ["2"], ["9", "4"]),
    (
        "10",
        [
            "#### Step 1: Add\n2+3=5\n\n#### Step 2: Double\nSo she has 10.",
            "#### 10\nI checked 3 times.",
            "### Answer\n10\n\nSee step 3.",
            "### Answer\nFirst, 2+3=5.\nThen 5*2=10.",
            "A: Roger had 5 balls. He bought 5 more. So he has 10 balls.",
            "Answer:\n1. Add 2 and 3 to get 5.\n2. Double it to get 10.",
            "Answer: She has 10.\nShe began with 5.",
            "<thinking>The answer is 5?</thinking> It is 10.",
        ],
        [r"10\mathrm{i}", r"\boxed{10\mathrm{e}}", "A: Roger had 10. So he has 7 now."],
    ),
    ("Twice 9 is 18. #### 18", ["18"], ["9"]),
    (3.2e-19, [r"3.20 \times 10^{-19}"], [r"1.6 \times 10^{-19}", "0"]),
    (
        r"\text{4:30 p.m.}",
        [r"\boxed{4:30 \text{ p.m.}}", "It leaves at 3:00 PM and arrives at 4:30 PM."],
        [r"\boxed{4:30 \text{ a.m.}}", "2:15 pm"],
    ),
    ("9007199254740993", [r"\boxed{9007199254740993}"], ["9007199254740992", "2^{53}"]),
]
CASES = [
    (actual, expected, right)
    for expected, equal, unequal in TABLE
    for right, answers in ((True, equal), (False, unequal))
    for actual in answers
]


@pytest.mark.parametrize(("actual", "expected", "right"), CASES, ids=repr)
def test_answers_are_compared_as_mathematics(actual, expected, right):
    assert math_match(actual, expected).value is right


def test_it_works_off_the_main_thread_and_takes_any_of():
    def match(number):
        return math_match(f"{number}/2", ["1", r"\sqrt{4}"], any_of=True).value

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(match, range(1, 6))) == [False, True, False, True, False]


def test_an_answer_that_takes_too_long_is_wrong_and_the_next_is_compared(monkeypatch):
    verifier = maths._Verifier()
    monkeypatch.setattr(maths, "_compare", verifier.compare)
    monkeypatch.setattr(maths, "CPU_SECONDS", 1.0)
    score = math_match("9^{9^{9^{9}}}", "1/2")
    assert (score.value, score.detail["note"]) == (False, "not compared within 1 s")
    assert math_match("0.5", "1/2").value
    verifier.close()


@pytest.mark.parametrize("expected", [None, "", ["1", "2"], r"\boxed{}"])
def test_an_expected_value_that_cannot_be_read_is_never_a_score(expected):
    with pytest.raises(ValueError, match="expected"):
        math_match("1/2", expected)
