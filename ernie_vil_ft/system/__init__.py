"""The machine and the process: hardware, the install and ranks. Never loads Paddle."""
