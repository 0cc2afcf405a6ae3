TITLE = "The debugging clinic"
EXERCISES = ("diagnose", "repair")
