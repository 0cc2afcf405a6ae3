EXERCISES = ("above_the_mean",)
