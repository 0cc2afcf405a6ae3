import pickle

import pytest

from grpo_helpers.datasets.problems import BUILT_IN, Problem, Problems, split
from grpo_helpers.training.tasks.chat import succeeds


@pytest.mark.parametrize("preset", BUILT_IN)
def test_built_in_tasks_are_right_and_keep_held_out_prompts_apart(preset):
    problems = BUILT_IN[preset]()
    seen = {problem.prompt for problem in problems.train} | {problems.example[0]}
    assert problems.held_out
    assert not seen & {problem.prompt for problem in problems.held_out}
    for prompt, answer in [*problems.train[::20], *problems.held_out]:
        assert eval(prompt.removeprefix("What is ")[:-1]) == int(answer)
    question, response = problems.example
    assert succeeds(response, str(eval(question.removeprefix("What is ")[:-1])))


def test_each_pass_meets_every_problem_once_in_an_order_of_the_seed():
    problems = Problems([Problem(str(n), "1") for n in range(7)], [])
    met = [problem for step in range(7) for problem in problems.batch(step, 2, seed=0)]
    assert sorted(met[:7]) == sorted(met[7:]) == problems.train
    assert met[:7] != met[7:]
    assert problems.batch(0, 14, seed=0) == met != problems.batch(0, 14, seed=1)


def test_something_must_be_left_to_train_on():
    with pytest.raises(ValueError, match="leaves none"):
        split([Problem("a", "1"), Problem("a", "1")], 1)


def test_a_problem_is_still_a_pair_and_keeps_its_columns_when_copied():
    problem = Problem("a", "1", {"level": 3})
    assert tuple(problem) == ("a", "1") and repr(problem) == "Problem(prompt='a', answer='1')"
    assert pickle.loads(pickle.dumps(problem)).column("level") == 3


def test_the_system_prompt_and_the_example_go_around_a_problems_own_system_message():
    own = [{"role": "system", "content": "Own."}, {"role": "user", "content": "Q"}]
    chat = Problems([], [], "Ours.", ("q", "r")).chat(Problem(own))
    assert [turn["content"] for turn in chat] == ["Ours.\n\nOwn.", "q", "r", "Q"]
    assert Problems([], [], "").chat(Problem(own)) == own
