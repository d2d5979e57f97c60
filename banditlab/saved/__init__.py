"""The saved agent's file, as plain values: writing, reading, and upgrades. It knows no agent."""
