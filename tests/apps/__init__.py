"""Real applications, and tasks for scripted agents in them. See docs/real-applications.md."""
