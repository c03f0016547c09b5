"""Other people's browser tools, working through Deskbox. Run them with scripts/test-agents."""
