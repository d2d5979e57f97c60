"""Value models: a posterior over the mean reward of each arm."""
