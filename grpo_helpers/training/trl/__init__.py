"""The same run in TRL, and the comparison of its loss with ours."""
