"""Value models: what an agent believes that each arm pays."""
