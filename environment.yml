# The way in without make, on Windows too. In the root of the repository:
#
#     conda env create -f environment.yml
#     conda activate grpo-course
#     grpo-course lab notebooks
#
# Lesson 08 adds its language-model packages when you open it.
name: grpo-course
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - charset-normalizer>=3.4
  - click>=8.1
  - filelock>=3.12
  - ipywidgets>=8
  - jupyterlab>=4.2
  - markdown-it-py>=3
  - matplotlib-base>=3.8
  - nbgrader>=0.9.5
  - numpy>=2.0
  - packaging>=23
  - psutil>=5.9
  - pytorch>=2.6
  - sympy>=1.13
  - tqdm>=4.66
  - pip
  - pip:
      # The course itself, with math-verify and what grading adds.
      - -e .[teach]
