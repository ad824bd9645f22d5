"""The labelling loop: the learner, its strategies and its state file."""
