import pytest
from hypothesis import given
from hypothesis import strategies as st

from grpo_helpers.verifiers import UnreadableTruth, math_equal
from grpo_helpers.verifiers.notation import bare_latex

SPELLINGS = {
    "1000": ["1,000", "1 000", r"1\,000", "1{,}000", r"1,\!000", "1e3", "10^3", "10**3", "10³"],
    "1234567.5": ["1,234,567.50", "$1,234,567.5"],
    "42": [
        *["42.", "42.0", "+42", "042", " 42\n", "**42**", "`42`", "４２", "42 apples", "42nd"],
        *["$42$", "$$42$$", r"\(42\)", r"\[ 42 \]", r"\boxed{42}", r"$\boxed{42}$.", r"\text{42}"],
        *["x = 42", "6 × 7 = 42", "6*7", "6(7)", "84/2", "42 cm", r"42\text{ cm}^2", "42 km/h"],
        *["The answer is 42.", "Answer: 42", "The value of x is 42", r"42^\circ", "42°", "42%"],
        *[r"Adding 40 and 2 gives \boxed{42}.", r"\mathbf{42}", "42 m", "**Answer:** 42"],
    ],
    "18": ["$18", r"\$18", "$18.00", "€18", "US$18", "18 dollars", "She makes $18 every day."],
    "-5": ["−5", "–5", "- 5", "-$5", "(-5)", "-5."],
    "3/4": [
        *["0.75", ".75", r"\frac{3}{4}", r"\dfrac{3}{4}", r"\tfrac34", r"\cfrac{6}{8}", "¾"],
        *[r"\frac 3 4", r"{3 \over 4}", r"\nicefrac{3}{4}", "75%", r"75\%", "75 percent", "3 / 4"],
        r"\boxed{\frac{3}{4}}",
    ],
    "-1.5": [r"-\frac{3}{2}", r"\frac{-3}{2}", r"-1\frac{1}{2}", "-1 1/2", "−1½"],
    "1/3": ["0.333333", "0.3333333333333333", "2/6", "3^-1"],
    "0.0000001": ["1e-7", r"1 \times 10^{-7}", "10⁻⁷"],
    "12.5": ["12.5%", "≈12.5", r"\boxed 12.5", r"\frac{25}{2} cm"],
    "0": [r"\sin^2(1)+\cos^2(1)-1", "-0"],
    r"\infty": ["∞", "infinity"],
    "x+1": ["1+x", "x + 1", "y = x+1", r"\frac{2x+2}{2}"],
    "(x+1)^2": ["x^2+2x+1", "x**2 + 2*x + 1", "x² + 2x + 1"],
    "x": ["2x - x"],
    "xy": ["yx", "x y"],
    r"2\sqrt{3}": [r"\sqrt{12}", "sqrt(12)", "2√3", "√12", "2*sqrt(3)"],
    r"\frac{\pi}{2}": ["pi/2", "π/2", "1.570796"],
    "1, 2": ["2, 1", r"\{1,2\}", "1 or 2", "1 and 2", r"\boxed{1}, \boxed{2}", "x=1 or x=2"],
    "(1,100)": ["(1, 100)", r"\left(1,100\right)"],
    r"[0,\infty)": ["[0, ∞)", "[0, inf)"],
    "1+2i": ["2i+1"],
    r"\text{Tuesday}": ["tuesday", "Tuesday.", "The answer is Tuesday"],
    "C": ["(C)", r"\text{(C)}"],
    r"\begin{pmatrix}1\\2\end{pmatrix}": [r"\begin{pmatrix} 1 \\ 4/2 \end{pmatrix}"],
    "2^{1000000}": ["2^1000000"],
    r"11,\! 111,\! 100": ["11,111,100", "11111100"],
    r"864 \mbox{ inches}^2": ["864", "864 square inches"],
    "3": ["3 seconds", "3 quarters", "3 months", "3 fifth graders", "The third child has 3"],
    r"4:30 \text{ p.m.}": ["4:30 PM", "04:30", "4:30pm"],
    "2:3": ["10:15", "2/3"],
}
IMPOSTORS = {
    "42": [
        *["41 or 42", "42 or 41", "41, 42", "41 42", "41 1", "6 7", "41; 42", "41 and 42", "41/42"],
        *[r"\boxed{41} \boxed{42}", r"41 or \boxed{42}", r"42 \text{ or 41}", "$41$ $42$"],
        *["42 or more", "not 42", "It isn't 42", "at least 42", "42 million", "maybe 42", "±42"],
        *["41 = 42", "x = 41 = 42", "x > 42", "41\n42", "42 (or 41)", "40-44", "minus 42"],
        *["", " ", "0*", "42*", "42)", "42 }", r"\boxed{}", r"\boxed{42", "?", "0/0", "nan", "x"],
        *["-42", "420", "4.2", "42.0000001", "42!", "42x", "42t", "42 xy", "4,2", "\x00", "\ud800"],
    ],
    "0": ["0*", "0 maybe 1", "0 1", "1e-9", "", "0 or 1"],
    "1/3": ["0.33", "0.3333", "1/4"],
    "1/2": [r"\frac{1}{2} + \frac{", r"\frac{1}{3} or \frac{1}{2}"],
    r"10^{-8}": ["0.00000002", "0.0"],
    "10^{-20}": ["2*10^{-20}"],
    "7": [r"6, \boxed{7}", r"\boxed{7} 6", "(" * 400 + "7" + ")" * 400],
    "x+1": ["x-1", "y+1", "x+1 or x-1", "1"],
    "2t": ["2"],
    "2": ["2 thirds", "2 fifths of the cake", "2 hundredths", "2 quarters of it", "2 halves"],
    "1": ["1 third", "1 tenth of it"],
    "2:15": ["4:30"],
    "4:30 pm": ["4:30 am", "2:15 pm"],
    "(1,2)": ["(2,1)", "[1,2]"],
    "1, 2": ["1", "1, 2, 3"],
    "yes": ["no", "yes or no", "yes, no"],
}


def pairs(table):
    return [(candidate, truth) for truth, candidates in table.items() for candidate in candidates]


@pytest.mark.parametrize(("candidate", "truth"), pairs(SPELLINGS), ids=ascii)
def test_a_right_answer_is_read_however_it_is_spelt(candidate, truth):
    assert math_equal(candidate, truth) is True


@pytest.mark.parametrize(("candidate", "truth"), pairs(IMPOSTORS), ids=ascii)
def test_hedges_near_misses_and_rubbish_earn_nothing(candidate, truth):
    assert math_equal(candidate, truth) is False


@pytest.mark.parametrize(("candidate", "truth"), [("1000", "1,000"), ("7", 7), ("1e-7", 1e-7)])
def test_the_truth_may_be_dressed_or_be_a_number(candidate, truth):
    assert math_equal(candidate, truth)


@pytest.mark.parametrize("truth", ["", " ", None, float("nan"), r"\frac{1}{", "0*", "???", "1 2"])
@pytest.mark.parametrize("candidate", ["42", None])
def test_an_unreadable_truth_raises_whatever_the_candidate(candidate, truth):
    with pytest.raises(UnreadableTruth, match="ground truth"):
        math_equal(candidate, truth)


def test_a_candidate_that_is_not_text_is_refused():
    with pytest.raises(TypeError, match="list"):
        math_equal(["42"], "42")


@given(st.integers(-(10**12), 10**12), st.sampled_from(["{:,}", "${}.", r"\boxed{{{:,}}}", "{}.0"]))
def test_an_integer_equals_itself_and_not_its_neighbour(number, form):
    assert math_equal(form.format(number), str(number))
    assert not math_equal(form.format(number), str(number + 1))


@given(st.lists(st.sampled_from([*"19x.,{}()$^*/- %", r"\boxed{", r"\frac", " or ", "e", "²"])))
def test_no_text_makes_the_comparison_raise(pieces):
    assert math_equal("".join(pieces), "123456") is False


def test_text_past_the_length_limit_is_not_read():
    assert bare_latex("1+" * 499 + "1")
    assert bare_latex("1+" * 500_000 + "1") is None
