"""From a SPEC to the code that it names, and one adapter for any agent."""
