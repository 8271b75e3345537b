"""From settings, data and machine to a plan, or to every problem. Never loads Paddle."""
