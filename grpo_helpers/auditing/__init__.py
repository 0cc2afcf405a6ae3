"""`audit`: the conventions and the bugs of any GRPO loss or advantage function."""
