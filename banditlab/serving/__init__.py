"""Live decisions: a service, the learner that runs beside it, and HTTP over them."""
