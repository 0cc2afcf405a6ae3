import pytest

from grpo_helpers.datasets.files import BadFile, Layout, parse_problems

EXPECTED = [("Half of 7, please?", "3.5"), ("Ten\nhundreds?", "1000")]
A, B = '"Half of 7, please?"', '"Ten\\nhundreds?"'


@pytest.mark.parametrize(
    "text",
    [
        'prompt,answer\n"Half of 7, please?",3.5\n"Ten\nhundreds?","1,000"\n',
        '\ufeffid, Answer , Question,\r\n1, 3.5, "Half of 7, please?" \r\n,,,\r\n'
        '2,1E+03,"Ten\r\nhundreds?",',
        'sep=;\nMy sums;\n\nprompt;answer\nHalf of 7, please?;3,5\n"Ten\nhundreds?";1 000\n',
        '```csv\nprompt,answer\n"Half\u00a0of 7, please?",3.5\n"Ten\nhundreds?",1000\n```\n',
        f'```\n// mine\n{{"prompt": {A}, "answer": 3.5}}\n# more\n'
        f'{{"prompt": {B}, "answer": 1000}}\n```',
        'problem\tsolution\rHalf of 7, please?\t3.5\r"Ten\rhundreds?"\t="1000"\r',
        f'{{"prompt": {A}, "answer": 3.5}}\n\n{{"answer": 1e3, "prompt": {B}}}\n',
        f'[\n {{"question": {A},\n  "answer": "7/2 is 3.5\\n#### 3.5"}},\n'
        f' {{"question": {B}, "answer": 1000}}\n]',
        f'{{"prompt": [{{"role": "user", "content": {A}}}], "answer": "3.5"}}\n'
        f'{{"prompt": {B}, "answer": 1000}}\n{{"prompt": {B}, "answer": "1000.0"}}',
    ],
)
def test_files_as_people_save_them(text):
    assert parse_problems(text) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("prompt,answer\n", "no prompts"),
        ("PK\x03\x04\0\0", "save it as CSV"),
        ("q,a\nx,1\n", "--prompt-column"),
        ("prompt,answer,Answer\nx,1,2\n", "Two columns"),
        ('title\nprompt,answer\n"x\ny",1\nz,04-Mar\n', "Line 5: the answer"),
        ("prompt,answer\n,1\n", "Line 2: the prompt is empty"),
        ("prompt,answer\nAdd 1, 2,3\n", "Line 2 has more cells"),
        ('prompt,answer\nx,1\n"y,2\nz,3\n', "Line 3 cannot be read"),
        ("prompt,answer\nx,04-Mar\n", "looks like a date"),
        ("prompt,answer\nx,2024-03-04\n", "looks like a date"),
        ("prompt;answer\nx;1.234\n", "--decimal"),
        ('prompt,answer\nx,"3,5"\n', "--decimal"),
        ("prompt,answer\nx,1\ny,2\nx,3\n", "Lines 2 and 4"),
        ('{"prompt": "x", "answer": 1}\n{"prompt": "y", "ans', "Line 2 is not valid JSON"),
        ('{"prompt": "x", "answer": 1}\n\n"y"', "Line 3 is not an object"),
        ('{"prompt": "x", "answer": null}', "No row has an answer"),
        ('{"prompt": "x", "answer": NaN}', "No row has an answer"),
        ('{"prompt": "x", "answer": true}', "neither a number nor text"),
        ('{"prompt": "x", "answer": "\\\\boxed{"}', "Line 1: .*cannot be read as mathematics"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_line(text, message):
    with pytest.raises(BadFile, match=message):
        parse_problems(text)


@pytest.mark.parametrize(("decimal", "answer"), [("point", "1.234"), ("comma", "1234")])
def test_the_layout_settles_what_the_file_leaves_open(decimal, answer):
    assert parse_problems("Q;A\nx;1.234\n", Layout("q", "a", decimal)) == [("x", answer)]
