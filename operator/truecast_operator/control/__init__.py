"""When reconciles run: watches, the queue, leadership and health."""
