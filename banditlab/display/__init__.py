"""Numbers, plots and pages, for simulations and logs alike."""
